"""The inputs of the serving rules: several layers of one shape, each with weights of its own that never change."""

from typing import Any

from harness.model.records import reseeded
from harness.model.rules import SEED_STEP, Layers
from harness.problem import tensors
from harness.worker.case.invocation import Invocation, Wrong
from harness.worker.timing.timers import Reading, Timer

OTHER_LAYER = (
    "the output is right on one layer, but wrong on another of the same shape: are prepared weights cached by shape, "
    "data_ptr() or id()? Cache them for each weight tensor, and keep a reference to that tensor"
)


def checked_layer(first: Invocation, number: int) -> Any:
    """Return the input of another layer, after one checked call in which the variant may prepare its weights."""
    layer = Invocation(first.subject, reseeded(first.case, number * SEED_STEP))
    try:
        layer.judge(layer.call_on_poison())
    except Wrong as failure:
        failure.hint = OTHER_LAYER
        raise
    return layer.data


class LayerInputs:
    """The layers that one sample calls in turn.

    A variant may write each output into the same buffer. So the case's own input comes last, and its output is checked.
    """

    def __init__(self, own: Invocation, layers: Layers) -> None:
        self._own = own
        self._layers = layers
        self._others: list[Any] = []

    def fill(self) -> None:
        """Make the other layers, unless they are there."""
        size = sum(tensor.nbytes for tensor in tensors.leaves(self._own.data))
        for number in range(len(self._others) + 1, self._layers.count_for(size)):
            self._others.append(checked_layer(self._own, number))

    def time_and_judge(self, timer: Timer) -> Reading:
        """Time a call on each layer, and check the last output. The reading has the time of one call."""
        reading = timer.time_each(self._own.subject.kernel, [*self._others, self._own.data])
        self._own.judge(reading.output, official=False)
        return reading
