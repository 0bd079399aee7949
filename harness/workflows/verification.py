"""What a variant must pass beyond the checks in its own worker. Every command that gives a verdict calls `verify`."""

from collections.abc import Iterator, Sequence

from harness.config.aiter import ASM_NOT_SET_UP, CK_NOT_SET_UP, find_checkout, find_ck
from harness.config.kernelguard import kernelguard_findings
from harness.config.server_rules import is_submission, server_findings
from harness.model.diagnostics import SEVERITIES, Warnings
from harness.model.records import ANSWERED, Result
from harness.model.targets import ANY_TARGET, GFX950, MI355X, gpu_model
from harness.model.tasks import Check, Count, Inspect, Task
from harness.model.variant import Variant
from harness.problem.spec import Spec
from harness.workflows.autotune_checks import Subject, check_autotuning
from harness.workflows.measurer import Measurer

ASM_CALL = "aiter.gemm_a4w4_asm"
CK_CALLS = {"aiter.gemm_a4w4_blockscale", "aiter.gemm_a4w4_blockscale_tune"}
ASM_KERNEL_PREFIX = "f4gemm"  # begins the names of AMD's binaries behind that call


def verify(measurer: Measurer, variants: Sequence[Variant], results: Sequence[Result]) -> None:
    """Complete the checks of these variants' results. A result whose verdict changes is updated in place.

    1. Each case that passed is checked again for every `@triton.autotune` configuration that might win.
    2. If it ran on a GPU that is not a gfx950, it is compiled for gfx950 on the CPU. It is emulated there if the GPU
       did not run what an MI355X would, or if an estimate is wanted.
    3. A file with a `#!POPCORN` line is checked against the rules of the leaderboard's server.
    4. A warning that is more than a note takes a pass away.
    """
    inspecting = measurer.protocol.mode == "inspect"
    by_name = {variant.name: variant for variant in variants}
    subjects = [Subject(by_name[result.variant], result) for result in results]
    if not inspecting:
        check_autotuning(measurer, subjects)
        if measurer.runner.on_gpu:
            _check_on_cpu(measurer, [subject for subject in subjects if subject.result.status in ANSWERED])
    findings = {variant.name: objections(variant, measurer.workspace.spec, inspecting) for variant in variants}
    for result in results:
        _apply_server_rules(result, findings[result.variant])
        result.apply_severities()


def objections(variant: Variant, spec: Spec, inspecting: bool = False) -> Warnings:
    """Return what the leaderboard's server would object to in a variant's source.

    Only a file that is marked as a submission is judged. Only an inspection includes the notes.
    """
    if not is_submission(variant.source):
        return {}
    explained: Warnings = {}
    for text, code in findings_if_submitted(variant, spec).items():
        if SEVERITIES[code] != "note":
            explained[f"{text}. If the file is not a submission, delete its `#!POPCORN` lines"] = code
        elif inspecting:
            explained[text] = code
    return explained


def findings_if_submitted(variant: Variant, spec: Spec) -> Warnings:
    """Return what the leaderboard's server would find in a variant's source, whether or not it is marked."""
    if variant.target not in (GFX950, spec.target, ANY_TARGET):  # it is not written for this problem's board
        return {}
    return server_findings(variant.source, spec) | kernelguard_findings(variant.source)


def _apply_server_rules(result: Result, findings: Warnings) -> None:
    """Add the server's objections to a result.

    The server refuses a source before it runs, so a refusal also fails a case that could not run here.
    """
    result.add_warnings(findings)
    if result.status == "unsupported" and not result.skipped:
        refusals = [text for text, code in findings.items() if code == "server-refuses"]
        if refusals:
            result.refuse("fail", "server-refuses", "\n".join([*refusals, result.message]))


def _check_on_cpu(measurer: Measurer, subjects: list[Subject]) -> None:
    """Compile for gfx950, or emulate, the cases that have passed on a GPU."""
    to_compile = []
    to_emulate = []
    for subject in subjects:
        if _needs_gfx950_check(measurer, subject.variant):
            _warn_of_missing_kernels(measurer, subject.result)
            if _ran_other_code(measurer, subject.result) or _wants_estimate(measurer, subject):
                to_emulate.append(subject)
            else:
                to_compile.append(subject)
        elif _wants_estimate(measurer, subject):
            to_emulate.append(subject)
    to_emulate += _compile(measurer, to_compile)
    _emulate(measurer, to_emulate)


def _compile(measurer: Measurer, subjects: list[Subject]) -> list[Subject]:
    """Compile these cases for gfx950, and apply the verdicts. Return the cases that only emulation can decide."""
    undecided = []
    for subject, compiled in _run_on_cpu(measurer, subjects, emulate=False):
        # Kernels do not run in this pass, so an exception may only come from reading what they would have written.
        raised = compiled.status == "error" and compiled.code == "exception"
        if raised or compiled.warnings_with("chip-dependent"):
            undecided.append(subject)
        else:
            _apply_gfx950_verdict(subject.result, compiled)
    return undecided


def _emulate(measurer: Measurer, subjects: list[Subject]) -> None:
    """Emulate these cases, and apply the verdicts and the estimates."""
    emulations = list(_run_on_cpu(measurer, subjects, emulate=True))
    if emulations:
        check_autotuning(measurer.on_cpu(), [Subject(subject.variant, emulated) for subject, emulated in emulations])
    for subject, emulated in emulations:
        result = subject.result
        if _wants_estimate(measurer, subject):
            result.launches = emulated.launches
            result.estimate = emulated.estimate
        if _needs_gfx950_check(measurer, subject.variant) or emulated.status == "fail":
            _apply_gfx950_verdict(result, emulated)
        elif emulated.status not in ANSWERED:
            result.warn(f"no estimate, as the emulated call did not pass: {_first_line(emulated)}", "portability")


def _needs_gfx950_check(measurer: Measurer, variant: Variant) -> bool:
    """Return whether the variant is written for gfx950, and ran on another GPU."""
    return variant.target == GFX950 and measurer.runner.environment.arch != GFX950


def _used_stand_in_for_asm(result: Result) -> bool:
    return result.stand_in and ASM_CALL in result.calls


def _used_stand_in_for_ck(result: Result) -> bool:
    return result.stand_in and not CK_CALLS.isdisjoint(result.calls)


def _has_ck(measurer: Measurer) -> bool:
    return find_ck(find_checkout(measurer.workspace.settings.aiter_source)) is not None


def _warn_of_missing_kernels(measurer: Measurer, result: Result) -> None:
    """Warn if a stand-in ran in place of AMD's kernel, and that kernel is not here to be emulated."""
    if _used_stand_in_for_asm(result) and not measurer.environment.aiter_binaries:
        result.warn(ASM_NOT_SET_UP, "kernel-not-set-up")
    if _used_stand_in_for_ck(result) and not _has_ck(measurer):
        result.warn(CK_NOT_SET_UP, "kernel-not-set-up")


def _ran_other_code(measurer: Measurer, result: Result) -> bool:
    """Return whether an MI355X would run code that this GPU did not run, and that the emulator can."""
    if _used_stand_in_for_asm(result) and measurer.environment.aiter_binaries:
        return True
    if _used_stand_in_for_ck(result) and _has_ck(measurer):
        return True
    return bool(result.warnings_with("chip-dependent"))


def _wants_estimate(measurer: Measurer, subject: Subject) -> bool:
    """Return whether the settings ask for an MI355X estimate that this result does not have yet."""
    if measurer.workspace.settings.estimates != "always":
        return False
    if gpu_model(measurer.runner.environment.device) is MI355X:
        return False
    result = subject.result
    return result.set == "benchmark" and not result.estimate and measurer.is_for_mi355x(subject.variant)


def _run_on_cpu(measurer: Measurer, subjects: list[Subject], emulate: bool) -> Iterator[tuple[Subject, Result]]:
    """Compile or emulate each subject's case, and yield the subject with the new result.

    Each case is a job of its own, so that the cases compile side by side.
    """
    jobs = []
    for variant, result in subjects:
        task: Task
        if not emulate:
            task = Inspect()
        elif result.set == "benchmark":
            task = Count()
        else:
            task = Check()
        jobs.append(measurer.job(task, variant, result.set, [result.case]))
    if jobs:
        for index, on_cpu in measurer.on_cpu().results(jobs):
            yield subjects[index], on_cpu


def _apply_gfx950_verdict(result: Result, on_gfx950: Result) -> None:
    """Give a result from the GPU what the same case showed when it was compiled for gfx950, or emulated."""
    if result.set == "test":
        result.launches = on_gfx950.launches
    binaries = [call for call in on_gfx950.calls if call.startswith(ASM_KERNEL_PREFIX)]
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
