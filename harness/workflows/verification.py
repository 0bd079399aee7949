"""What a variant must pass beyond the checks in its own worker. Every command that gives a verdict calls `verify`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from harness.config.aiter import GET_BINARIES
from harness.config.kernelguard import kernelguard_findings
from harness.config.server_rules import is_submission, server_findings
from harness.model.diagnostics import SEVERITIES, Warnings
from harness.model.records import ANSWERED, Result
from harness.model.targets import ANY_TARGET, GFX950, MI355X, gpu_model
from harness.model.tasks import Check, Count, Inspect, Task
from harness.model.variant import Variant
from harness.problem.spec import Spec
from harness.workflows.autotune_checks import check_autotuning

if TYPE_CHECKING:
    from harness.workflows.session import Session

ASM_CALL = "aiter.gemm_a4w4_asm"
Subject = tuple[Variant, Result]


def verify(session: Session, variants: Sequence[Variant], results: Sequence[Result]) -> None:
    """Complete the checks of these variants' results, and change the results whose verdict that turns.

    1. Each case that passed is checked again for every `@triton.autotune` configuration that might win.
    2. Beside a GPU that is no gfx950, it is compiled for gfx950 on the CPU. It is emulated there if the GPU did not
       run what an MI355X would, or if an estimate is wanted.
    3. A file with a `#!POPCORN` line is held to the rules of the leaderboard's server.
    4. A warning that is more than a note takes a pass away.
    """
    inspecting = session.protocol.mode == "inspect"
    by_name = {variant.name: variant for variant in variants}
    subjects = [(by_name[result.variant], result) for result in results]
    if not inspecting:
        check_autotuning(session, subjects)
    if session.runner.on_gpu and not inspecting:
        _check_on_cpu(session, [(variant, result) for variant, result in subjects if result.status in ANSWERED])
    found = {variant.name: objections(variant, session.workspace.spec, inspecting) for variant in variants}
    for result in results:
        _hold_to_server_rules(result, found[result.variant])
        result.apply_severities()


def objections(variant: Variant, spec: Spec, inspecting: bool = False) -> Warnings:
    """What the server holds against a source.

    Only an inspection gives the notes, and tells a file that is no submission what the server would refuse.
    """
    submission = is_submission(variant.source)
    if variant.target not in (GFX950, spec.target, ANY_TARGET):  # it is not written for this problem's board
        return {}
    if not submission and not (inspecting and variant.target == GFX950):
        return {}
    found = server_findings(variant.source, spec) | kernelguard_findings(variant.source)
    if not inspecting:
        return {text: code for text, code in found.items() if SEVERITIES[code] != "note"}
    if submission:
        return found
    return {text: "server-rule" if code == "server-may-refuse" else code for text, code in found.items()}


def _hold_to_server_rules(result: Result, found: Warnings) -> None:
    """The server refuses a source before it runs, so a refusal also fails a case that could not run here."""
    result.add_warnings(found)
    if result.status == "unsupported" and not result.skipped:
        refusals = [text for text, code in found.items() if code == "server-refuses"]
        if refusals:
            result.refuse("fail", "server-refuses", "\n".join([*refusals, result.message]))


def _check_on_cpu(session: Session, subjects: list[Subject]) -> None:
    to_compile: list[Subject] = []
    to_emulate: list[Subject] = []
    needs_gfx950 = session.runner.environment.arch != GFX950
    for variant, result in subjects:
        if needs_gfx950 and variant.target == GFX950:
            if _ran_other_code(session, result) or _wants_estimate(session, variant, result):
                to_emulate.append((variant, result))
            else:
                to_compile.append((variant, result))
        elif _wants_estimate(session, variant, result):
            to_emulate.append((variant, result))

    for (variant, result), compiled in _on_cpu(session, to_compile, emulate=False):
        # Kernels do not run in that pass, so an exception may only come from reading what they would have written.
        if compiled.warnings_with("chip-dependent") or (compiled.status == "error" and compiled.code == "exception"):
            to_emulate.append((variant, result))
        else:
            _take_verdict(result, compiled)
    emulations = list(_on_cpu(session, to_emulate, emulate=True))
    if emulations:
        check_autotuning(session.on_cpu(), [(variant, emulated) for (variant, _), emulated in emulations])
    for (variant, result), emulated in emulations:
        if _wants_estimate(session, variant, result):
            result.launches, result.estimate = emulated.launches, emulated.estimate
        if (needs_gfx950 and variant.target == GFX950) or emulated.status == "fail":
            _take_verdict(result, emulated)
        elif emulated.status not in ANSWERED:
            result.warn(f"no estimate, as the emulated call did not pass: {_first_line(emulated)}", "portability")


def _ran_other_code(session: Session, result: Result) -> bool:
    """Whether an MI355X would run something that this GPU did not, and the emulator can."""
    if result.stand_in and ASM_CALL in result.calls:
        if session.environment.aiter_binaries:
            return True
        result.warn(f"our stand-in ran in place of AMD's binary for gemm_a4w4_asm: {GET_BINARIES}", "stand-in")
    return bool(result.warnings_with("chip-dependent"))


def _wants_estimate(session: Session, variant: Variant, result: Result) -> bool:
    if session.workspace.settings.estimates != "always" or gpu_model(session.runner.environment.device) is MI355X:
        return False
    return result.set == "benchmark" and not result.estimate and session.is_for_mi355x(variant)


def _on_cpu(session: Session, subjects: list[Subject], emulate: bool) -> Iterator[tuple[Subject, Result]]:
    """Each case is a job of its own, so that they compile side by side."""
    jobs = []
    for variant, result in subjects:
        task: Task = Inspect()
        if emulate:
            task = Count() if result.set == "benchmark" else Check()
        jobs.append(session.job(task, variant, result.set, [result.case]))
    if jobs:
        for index, found in session.on_cpu().results(jobs):
            yield subjects[index], found


def _take_verdict(result: Result, on_gfx950: Result) -> None:
    """Give a result from the GPU what the same case showed when it was compiled for gfx950, or emulated."""
    if result.set == "test":
        result.launches = on_gfx950.launches
    binaries = [call for call in on_gfx950.calls if call.startswith("f4gemm")]
    result.calls = list(dict.fromkeys([*result.calls, *binaries]))
    # On the GPU, torch.compile has compiled all of the code.
    result.add_warnings({text: code for text, code in on_gfx950.findings.items() if code != "partly-traced"})
    if on_gfx950.status in ANSWERED:
        return
    if on_gfx950.warnings_with("fallback") and on_gfx950.code == "gfx950-rejects":
        result.warn(on_gfx950.message, "gfx950-rejects")
    elif on_gfx950.code == "gfx950-rejects":
        result.refuse("fail", on_gfx950.code, on_gfx950.message)
    elif on_gfx950.status == "fail":
        result.refuse("fail", on_gfx950.code, f"on gfx950, emulated: {on_gfx950.message}")
        result.diagnosis = on_gfx950.diagnosis
    else:
        result.warn(f"gfx950 not checked: {_first_line(on_gfx950)}", "gfx950-not-checked")


def _first_line(result: Result) -> str:
    return result.message.partition("\n")[0]
