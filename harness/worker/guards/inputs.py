"""The guard against a variant that changes its inputs. Each case has its own."""

from typing import Any

from harness.portable import observe
from harness.problem import tensors
from harness.problem.interface import Problem

OBJECTS_UNGUARDED = "guard `inputs` is off for the objects in the input; each call gets a new copy of them"


class ReadOnlyInputs:
    """For a problem whose inputs are all known to be read-only."""

    def __init__(self, guarded: bool) -> None:
        self.forbids_all_changes = guarded

    def looks_after(self, official: bool, output_is_right: bool) -> bool:
        """Whether the inputs are compared after such a call. Other changes are found at the end of the round."""
        return official or not output_is_right

    def violation(self, data: Any, pristine: Any, output: Any = None) -> str | None:
        """Return a message if `data` no longer equals `pristine`."""
        if not self.forbids_all_changes:
            return None
        changed = set(tensors.changed(data, pristine))
        return _changed(data, changed) if changed else None

    def restored(self, data: Any, original: Any) -> Any:
        return data


class LearntInputs:
    """For a problem folder, which does not say what may be changed. That is learnt from what its code does.

    A repeated call must see the same input again, so the tensors that may be changed are also put back.
    """

    forbids_all_changes = False

    def __init__(self, problem: Problem, guarded: bool) -> None:
        self._problem = problem
        self._guarded = guarded
        self._writable: set[int] = set()  # places in `tensors.leaves`

    def looks_after(self, official: bool, output_is_right: bool) -> bool:
        """Whether the inputs are compared after such a call. Only a right output tells which inputs are buffers."""
        return output_is_right

    def violation(self, data: Any, pristine: Any, output: Any = None) -> str | None:
        """Return a message if a tensor has changed that is neither a buffer nor written by the reference."""
        changed = set(tensors.changed(data, pristine, self._writable))
        if changed:
            self._learn(changed, data, pristine, output)
        forbidden = changed - self._writable
        if not forbidden:
            return None
        return f"{_changed(data, forbidden)}; if this problem allows that, add `inputs` to guards_off"

    def restored(self, data: Any, original: Any) -> Any:
        """Return `data` as it was before the call."""
        if tensors.has_objects(data):
            observe.warn(OBJECTS_UNGUARDED, "guard-relaxed")
            return tensors.clone(original)
        if self._writable:
            live = tensors.leaves(data)
            before = tensors.leaves(original)
            for index in self._writable:
                tensors.overwrite(live[index], before[index])
        return data

    def _learn(self, changed: set[int], data: Any, pristine: Any, output: Any) -> None:
        if not self._guarded:
            self._writable |= changed
            return
        self._allow(changed & self._problem.writes(pristine), data, "the problem's own reference writes to it")
        rest = changed - self._writable
        # An operand that was overwritten would call for another answer now. A buffer would not.
        if rest and self._problem.checker(data)(output).ok:
            self._allow(rest, data, "it is a buffer, since the answer does not depend on what the variant wrote there")

    def _allow(self, indexes: set[int], data: Any, reason: str) -> None:
        if not indexes:
            return
        self._writable |= indexes
        which = tensors.names(data)[min(indexes)]
        if len(indexes) > 1:
            which += " and the like"
        observe.warn(f"guard `inputs` is off for {which}: {reason}", "guard-relaxed")


def input_guard(problem: Problem, guarded: bool) -> ReadOnlyInputs | LearntInputs:
    return ReadOnlyInputs(guarded) if problem.inputs_known else LearntInputs(problem, guarded)


def _changed(data: Any, indexes: set[int]) -> str:
    return f"the variant changed its input {tensors.names(data)[min(indexes)]}"
