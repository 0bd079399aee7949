"""Settle the protocol for a device: whose rules, which flush, how large, and the stopping rule."""

from dataclasses import astuple
from pathlib import Path

from msgspec.structs import replace

from harness.config.settings import FlushChoice, ModeSettings, ProtocolSettings, Settings
from harness.model.diagnostics import Warnings
from harness.model.records import TIMED_MODES, Environment, Limits, Mode, Protocol
from harness.model.rules import DEFAULT_RULES, RULES, SERVING, RulesName
from harness.problem.folder.family import Family, find_family
from harness.problem.folder.task import Task
from harness.store import calibrations

# The official flush leaves this much free for inputs, the reference, the variant and idle workers.
RESERVED_BYTES = 12 * 2**30
# Caches do not evict strictly by age, so one pass over their size would leave some of the inputs in.
CACHE_MULTIPLE = 4
SMALLEST_FAST_FLUSH = 256 * 2**20
GPU_ROUNDS = 3  # the fewest that show how far one process lies from the next
NO_FAST_FLUSH = "this device's last-level cache is unknown, so the official flush was used, not the fast one"
NO_FLUSH_IN_SERVING = "the serving rules flush nothing, so the fast flush was not used"
OUR_PROTOCOL = (
    "this was timed by the harness's own method, and the problem's eval.py may flush and time differently; "
    "`bench --official` runs both"
)
CHANGED_EVALUATOR = "this eval.py is not the version that the rules {} describe; `bench --official` runs both"
FAST_HIDES_HOST = "the fast flush leaves out host time and uses no CUDA graph, so its times do not follow the rules {}"


def settle_protocol(
    settings: Settings, environment: Environment, mode: Mode, flush: FlushChoice | None = None
) -> tuple[Protocol, Warnings]:
    """Return the protocol, and a warning for each way in which it is not what was asked for."""
    chosen = settings.protocol
    task = Task(Path(settings.problem)) if settings.problem else None
    family = find_family(task) if task else Family(DEFAULT_RULES, changed=False)
    protocol = Protocol(
        mode=mode,
        rules=_rules_name(chosen, family, mode),
        flush="none",
        guards_off=sorted(set(chosen.guards_off)),
        ranking_by=chosen.ranking_by,
    )
    if task:  # a folder's own check has the tolerances
        protocol.problem_sha256 = task.sha256
    else:
        protocol.rtol = settings.tolerance.rtol
        protocol.atol = settings.tolerance.atol

    warnings: Warnings = {}
    if protocol.guards_off:
        warnings[f"guards switched off: {', '.join(protocol.guards_off)}"] = "guard-off"
    if mode == SERVING:
        _set_stopping_rule(protocol, _for_serving(chosen), environment.platform.is_gpu)
    elif mode in TIMED_MODES:
        _set_stopping_rule(protocol, chosen, environment.platform.is_gpu)
        if task is None or task.has_evaluator:
            warnings |= _departures_from_evaluator(family, protocol.rules)
    if mode not in ("test", "inspect"):
        warnings |= _set_flush(protocol, environment, flush or chosen.flush, is_folder=task is not None)
    return protocol, warnings


def _departures_from_evaluator(family: Family | None, rules: RulesName) -> Warnings:
    """Return a warning if the problem's own evaluator may not time as these rules do."""
    if not family or family.rules != rules:
        return {OUR_PROTOCOL: "other-protocol"}
    if family.changed:
        return {CHANGED_EVALUATOR.format(rules): "other-protocol"}
    return {}


def _rules_name(chosen: ProtocolSettings, family: Family | None, mode: Mode) -> RulesName:
    """Return the rules for a mode. Serving mode has its own, and the other timed modes are always an evaluator's."""
    if mode == SERVING:
        return SERVING
    if chosen.rules == "auto" or (chosen.rules == SERVING and mode in TIMED_MODES):
        return family.rules if family else DEFAULT_RULES
    return chosen.rules


def _for_serving(chosen: ProtocolSettings) -> ProtocolSettings:
    """Return the settings with the stopping rule of the serving rules, in which one sample is many calls."""
    rules = RULES[SERVING]
    caps = ModeSettings(*astuple(rules.benchmark))
    return replace(chosen, min_samples=rules.min_samples, relative_error=rules.relative_error, benchmark=caps)


def _set_stopping_rule(protocol: Protocol, chosen: ProtocolSettings, on_gpu: bool) -> None:
    """Fill in the protocol's limits, its warm-up and its rounds."""

    def limits(samples: int, time_cap: float) -> Limits:
        return Limits(
            min_samples=chosen.min_samples,
            max_samples=samples if on_gpu else min(samples, chosen.cpu_samples),
            relative_error=chosen.relative_error,
            time_cap=time_cap,
            wall_cap=chosen.wall_cap if on_gpu else min(chosen.wall_cap, chosen.cpu_wall_cap),
            min_seconds=RULES[protocol.rules].min_seconds,
        )

    caps = chosen.leaderboard if protocol.mode == "leaderboard" else chosen.benchmark
    protocol.limits = limits(caps.max_samples, caps.time_cap)
    if caps.warm_up_samples:
        protocol.warm_up = limits(caps.warm_up_samples, caps.warm_up_time_cap)
    protocol.rounds = chosen.rounds or (GPU_ROUNDS if on_gpu else 1)


def _set_flush(protocol: Protocol, environment: Environment, wanted: FlushChoice, is_folder: bool) -> Warnings:
    """Fill in which flush is used and the sizes of both. Return a warning for each departure from what was wanted."""
    warnings: Warnings = {}
    if not environment.platform.is_gpu:
        if wanted != "auto":
            warnings[f"the {wanted} flush is for GPUs; nothing is flushed on a CPU"] = "flush-changed"
        return warnings

    if protocol.rules == SERVING:
        protocol.flush = "official"  # That is what the rules prescribe, which is nothing.
        protocol.official_flush_bytes = 0
        return {NO_FLUSH_IN_SERVING: "flush-changed"} if wanted == "fast" else {}

    rules = RULES[protocol.rules]
    memory = environment.memory or 0
    reserved = memory // 2 if is_folder else RESERVED_BYTES  # some problems' inputs take many GiB
    room = max(memory - reserved, memory // 2)
    protocol.official_flush_bytes = min(rules.flush_bytes, room) // 4 * 4  # whole float32 numbers
    if environment.last_level_cache:
        protocol.fast_flush_bytes = max(CACHE_MULTIPLE * environment.last_level_cache, SMALLEST_FAST_FLUSH)
    elif wanted == "fast":
        warnings[NO_FAST_FLUSH] = "flush-changed"

    if wanted == "auto" and protocol.rules == DEFAULT_RULES and calibrations.holds(environment.model):
        wanted = "fast"
    if wanted == "fast" and protocol.fast_flush_bytes:
        protocol.flush = "fast"
        if rules.counts_host_time or rules.clock == "graph":
            warnings[FAST_HIDES_HOST.format(protocol.rules)] = "other-protocol"
    else:
        protocol.flush = "official"
        if protocol.official_flush_bytes < rules.flush_bytes:
            sizes = f"{rules.flush_bytes / 2**30:.1f} to {protocol.official_flush_bytes / 2**30:.1f} GiB"
            warnings[f"the flush shrank from {sizes} to fit the GPU"] = "flush-changed"
    return warnings
