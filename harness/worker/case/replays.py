"""The checks of a board that times CUDA graphs: the call has to be right when it is captured and replayed too."""

from collections.abc import Callable
from typing import Any

from harness.model.records import reseeded
from harness.model.rules import Rules
from harness.problem import tensors
from harness.worker.case.invocation import STALE, Invocation, Subject, Wrong
from harness.worker.device.runtime import Gpu

RANKED_REPLAYS = 10


def uses_graphs(subject: Subject, rules: Rules) -> bool:
    """Whether the rules time graphs, and the device has them."""
    return rules.clock == "graph" and isinstance(subject.device, Gpu)


def check_replay(invocation: Invocation) -> Callable[[], Any]:
    """Capture the call, check one replay on the captured input, and return the function that replays it."""
    try:
        replay = invocation.subject.device.capture(invocation.call)
    except Exception as error:
        cause = str(error.__context__ or error).strip().partition("\n")[0]
        raise Wrong(
            f"this problem's rules time a CUDA graph, and the call cannot be captured in one: {cause}"
        ) from None
    try:
        invocation.judge(replay())
    except Wrong as failure:
        raise Wrong(f"right when called, but wrong when replayed in a CUDA graph\n{failure}") from None
    return replay


def check_replays_on_new_values(invocation: Invocation, seed_step: int) -> None:
    """Check replays with the values of further seeds written into the captured tensors, as a ranked run does."""
    replay = check_replay(invocation)
    for _ in range(RANKED_REPLAYS):
        captured = invocation.data
        invocation.renew(reseeded(invocation.case, seed_step))
        for tensor, values in zip(tensors.leaves(captured), tensors.leaves(invocation.data), strict=True):
            tensors.overwrite(tensor, values)
        invocation.data = captured
        try:
            invocation.judge(replay())
        except Wrong as failure:
            raise Wrong(f"{STALE}\n{failure}") from None
