"""Check a case once for each configuration that lost a `@triton.autotune` contest here, and might win elsewhere."""

from collections.abc import Iterable
from typing import Any

from harness.portable import observe
from harness.portable.gfx950 import findings
from harness.portable.observe import KernelFault
from harness.portable.triton_adapt import autotuning
from harness.portable.triton_adapt.autotuning import Contest
from harness.worker.guards.probes import Probes
from harness.worker.invocation import Invocation, Wrong

BYPASSED = (
    "Triton kernel {} is autotuned, but later calls launch its winner directly, so its other configurations could not "
    "be checked. Launch it through the autotuner, or write one configuration in"
)


def check_losers(invocation: Invocation, probes: Probes, launched: Iterable[str]) -> None:
    """Raise Wrong for a configuration that gives a wrong answer. `launched` names the call's kernels, where known.

    Call number i gives the i-th loser of every contest its turn. Each call has new values in its input, so that
    nothing which an earlier configuration left in a buffer can pass for the answer.
    """
    waiting = {contest: contest.losers for contest in autotuning.take()}
    seen = set(waiting)
    bypassed = autotuning.tuned_kernels.intersection(launched) - {contest.kernel for contest in seen}
    while waiting:
        turn = {contest: losers.pop(0) for contest, losers in waiting.items()}
        _check_turn(invocation, probes, turn)
        consulted = autotuning.take()
        bypassed.update(contest.kernel for contest in turn if contest not in consulted)
        waiting = {contest: losers for contest, losers in waiting.items() if losers and contest in consulted}
        # One kernel's configuration may decide which contest another kernel enters.
        waiting.update({contest: contest.losers for contest in consulted if contest not in seen})
        seen.update(consulted)
    for kernel in sorted(bypassed):
        observe.warn(BYPASSED.format(kernel), "autotune-unchecked")


def _check_turn(invocation: Invocation, probes: Probes, turn: dict[Contest, Any]) -> None:
    chosen = " and ".join(f"{contest.kernel} ({_in_words(config)})" for contest, config in turn.items())
    cause = f"autotuning may choose a configuration that goes wrong: {chosen}"
    try:
        with autotuning.winning(turn), findings.trial(), probes.other_values() as values:
            output = invocation.call_on_poison()
            invocation.subject.device.synchronise()
            verdict = invocation.subject.problem.checker(values)(output)
            invocation.note_error(verdict)
            if not verdict.ok:
                raise Wrong(f"{cause}\n{verdict.message}")
            invocation.discard(output)
    except KernelFault as fault:
        raise KernelFault(f"{fault}\n{cause}") from None


def _in_words(config: Any) -> str:
    return ", ".join(f"{name}={value}" for name, value in config.all_kwargs().items())
