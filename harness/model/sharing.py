"""What a worker reports of a round in which several variants took turns."""

import re

from msgspec import Struct

from harness.model.records import Result, Round

# These are reasons for timing the versions of a variant in separate processes.
FAILED = "one version failed while both ran in one process: {}"
USES_FILE = "one version uses {}, and in one process the other would get the same copy of that file"

# The state of a process, as text: under `$NAME` each environment variable, under `module.attribute` the libraries'.
State = dict[str, str]
MODULE_MARK = "module "  # begins the text of a value that is a module


class SharedRound(Struct, tag=True):
    """A round that all variants completed."""

    results: list[list[Result]]  # by variant, in the order of loading, and then by case
    alone: list[Round]  # by case, the first variant's samples before the others were loaded
    state: State  # as the first variant left it
    first: int = 0  # which variant that was, once the results are back in the caller's order


class SharedFailure(Struct, tag=True):
    """A wrong output, a broken guard or an exception. It may be the variant's own fault, or be caused by the others."""

    place: int  # of the variant, in the order of loading
    result: Result


def state_change(first: State, second: State, one_process: bool) -> str | None:
    """Describe the first difference between two states that one variant could notice of another."""
    if not one_process:
        first = _without_ids(first)
        second = _without_ids(second)
    for place in sorted(first.keys() | second.keys()):
        values = [state[place] for state in (first, second) if place in state]
        in_both = len(values) == 2
        if in_both and values[0] == values[1]:
            continue
        if place.startswith("$"):
            return f"the versions need different values of the environment variable {place[1:]}"
        # A module that only one side has imported is no difference, and neither is anything inside it.
        is_new_module = not in_both and values[0].startswith(MODULE_MARK)
        owner = place.rpartition(".")[0]
        if owner in first and owner in second and not is_new_module:
            return f"the versions need different values of {place}, and a process has only one"
        if in_both:
            return f"the versions import different copies of {place}, and a process has only one"
    return None


def _without_ids(state: State) -> State:
    """Remove the ids of objects, which mean nothing in another process."""
    return {place: re.sub(r"@\d+", "", text) for place, text in state.items()}
