"""Which inputs a variant may change. A problem folder does not say, so that is learnt from what its code does."""

from typing import Any

from harness.portable import observe
from harness.problem import tensors
from harness.problem.interface import Problem


class InputRules:
    """For one case. A repeated call must see the same input again, so what may be changed is also put back."""

    def __init__(self, problem: Problem, guarded: bool) -> None:
        self._problem = problem
        self._guarded = guarded
        self.writable: set[int] = set()

    def broken(self, data: Any, pristine: Any, output: Any = None) -> str | None:
        if self._problem.inputs_known and not self._guarded:
            return None
        changed = set(tensors.changed(data, pristine, self.writable))
        if changed and not self._problem.inputs_known:
            self._learn(changed, data, pristine, output)
        if not (forbidden := changed - self.writable):
            return None
        remedy = "" if self._problem.inputs_known else "; if this problem allows that, add `inputs` to guards_off"
        return f"the variant changed its input {tensors.names(data)[min(forbidden)]}{remedy}"

    def restored(self, data: Any, original: Any) -> Any:
        """`data`, as it was before the call."""
        if not self._problem.inputs_known and tensors.has_objects(data):
            observe.warn(
                "guard `inputs` is off for the objects in the input; each call gets a new copy of them", "guard-relaxed"
            )
            return tensors.clone(original)
        if self.writable:
            live, before = tensors.leaves(data), tensors.leaves(original)
            for index in self.writable:
                tensors.overwrite(live[index], before[index])
        return data

    def _learn(self, changed: set[int], data: Any, pristine: Any, output: Any) -> None:
        if not self._guarded:
            self.writable |= changed
            return
        self._allow(changed & self._problem.writes(pristine), data, "the problem's own reference writes to it")
        rest = changed - self.writable
        # An operand that was overwritten would call for another answer now. A buffer would not.
        if rest and self._problem.checker(data)(output).ok:
            self._allow(rest, data, "it is a buffer, since the answer does not depend on what the variant wrote there")

    def _allow(self, indexes: set[int], data: Any, reason: str) -> None:
        if indexes:
            self.writable |= indexes
            first, *others = (tensors.names(data)[index] for index in sorted(indexes))
            which = f"{first} and the like" if others else first
            observe.warn(f"guard `inputs` is off for {which}: {reason}", "guard-relaxed")
