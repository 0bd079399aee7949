"""Settle the protocol for a device: whose rules, which flush, how large, and the stopping rule."""

from pathlib import Path

from harness.config.settings import FlushChoice, ModeSettings, ProtocolSettings, Settings
from harness.model.diagnostics import Warnings
from harness.model.records import Environment, Limits, Mode, Protocol
from harness.model.rules import DEFAULT_RULES, RULES, RulesName
from harness.problem.folder.family import Family, find_family
from harness.problem.folder.task import Task
from harness.store import calibrations

# Left free for inputs, the reference, the variant and idle workers.
RESERVED_BYTES = 12 * 2**30
# Caches do not evict strictly by age, so one pass over their size would leave some of the inputs in.
CACHE_MULTIPLE = 4
SMALLEST_FAST_FLUSH = 256 * 2**20
GPU_ROUNDS = 3  # the fewest that show how far one process lies from the next
NO_FAST_FLUSH = "this device's last-level cache is unknown, so the official flush was used, not the fast one"
OUR_PROTOCOL = (
    "timed by this harness's protocol, while this problem's own evaluator may flush and time differently; "
    "`bench --official` runs both"
)
CHANGED_EVALUATOR = "this eval.py is not the version that the rules {} describe; `bench --official` runs both"
FAST_HIDES_HOST = "the fast flush times plain calls with the host hidden, which the rules {} do not"


def settle_protocol(
    settings: Settings, environment: Environment, mode: Mode, flush: FlushChoice | None = None
) -> tuple[Protocol, Warnings]:
    """The protocol, and warnings for each way in which it is not what was asked for."""
    chosen = settings.protocol
    task = Task(Path(settings.problem)) if settings.problem else None
    family = find_family(task) if task else Family(DEFAULT_RULES, changed=False)
    name: RulesName = chosen.rules if chosen.rules != "auto" else family.rules if family else DEFAULT_RULES
    rules = RULES[name]
    protocol = Protocol(
        mode=mode,
        rules=name,
        flush="none",
        rtol=settings.tolerance.rtol,
        atol=settings.tolerance.atol,
        guards_off=sorted(set(chosen.guards_off)),
        ranking_by=chosen.ranking_by,
    )
    warnings: Warnings = {}
    if protocol.guards_off:
        warnings[f"guards switched off: {', '.join(protocol.guards_off)}"] = "guard-off"
    if task:
        protocol.rtol = protocol.atol = None  # its own check decides
        protocol.problem_sha256 = task.sha256
    on_cpu = not environment.platform.is_gpu
    if mode in ("leaderboard", "benchmark"):
        protocol.limits, protocol.warm_up = _limits(chosen, getattr(chosen, mode), on_cpu, rules.min_seconds)
        protocol.rounds = chosen.rounds or (1 if on_cpu else GPU_ROUNDS)
        if not family or family.rules != name:
            warnings[OUR_PROTOCOL] = "other-protocol"
        elif family.changed:
            warnings[CHANGED_EVALUATOR.format(name)] = "other-protocol"
    flush = flush or chosen.flush
    if mode in ("test", "inspect") or on_cpu:
        if mode not in ("test", "inspect") and flush != "auto":
            warnings[f"the {flush} flush is for GPUs; nothing is flushed on a CPU"] = "flush-changed"
        return protocol, warnings

    memory, cache = environment.memory or 0, environment.last_level_cache
    reserved = memory // 2 if settings.problem else RESERVED_BYTES  # some problems' inputs take many GiB
    protocol.official_flush_bytes = min(rules.flush_bytes, max(memory - reserved, memory // 2)) // 4 * 4
    protocol.fast_flush_bytes = max(CACHE_MULTIPLE * cache, SMALLEST_FAST_FLUSH) if cache else None
    if flush == "fast" and not cache:
        warnings[NO_FAST_FLUSH] = "flush-changed"
    fast = flush == "fast" or (flush == "auto" and name == DEFAULT_RULES and calibrations.holds(environment.model))
    protocol.flush = "fast" if fast and cache else "official"
    if protocol.flush == "fast" and (rules.counts_host_time or rules.clock == "graph"):
        warnings[FAST_HIDES_HOST.format(name)] = "other-protocol"
    if protocol.flush == "official" and protocol.official_flush_bytes < rules.flush_bytes:
        sizes = f"{rules.flush_bytes / 2**30:.1f} to {protocol.official_flush_bytes / 2**30:.1f} GiB"
        warnings[f"the flush shrank from {sizes} to fit the GPU"] = "flush-changed"
    return protocol, warnings


def _limits(
    chosen: ProtocolSettings, mode: ModeSettings, on_cpu: bool, min_seconds: float
) -> tuple[Limits, Limits | None]:
    def limits(samples: int, time_cap: float) -> Limits:
        return Limits(
            min_samples=chosen.min_samples,
            max_samples=min(samples, chosen.cpu_samples) if on_cpu else samples,
            relative_error=chosen.relative_error,
            time_cap=time_cap,
            wall_cap=min(chosen.wall_cap, chosen.cpu_wall_cap) if on_cpu else chosen.wall_cap,
            min_seconds=min_seconds,
        )

    warm_up = limits(mode.warm_up_samples, mode.warm_up_time_cap) if mode.warm_up_samples else None
    return limits(mode.max_samples, mode.time_cap), warm_up
