"""What a worker reports of a round in which several variants took turns."""

import re

from msgspec import Struct

from harness.model.records import Result, Round

FAILED = "a side failed in a shared worker: {}"
State = dict[str, str]  # `$NAME` for the environment, `module.attribute` for libraries


class SharedRound(Struct, tag=True):
    results: list[list[Result]]  # by variant, in the order of loading, and then by case
    alone: list[Round]  # by case, the first variant's samples before the others were loaded
    state: State  # as the first variant left it
    first: int = 0  # which variant that was, once the results are back in the caller's order


class SharedFailure(Struct, tag=True):
    """A wrong output, a broken guard or an exception, which may be the variant's own fault or come of the others."""

    place: int  # in the order of loading
    result: Result


def state_change(first: State, second: State, one_process: bool) -> str | None:
    """The first difference, in words. What lies in a module that only one state has, the other never used."""
    for place in sorted(first.keys() | second.keys()):
        values = [state.get(place) for state in (first, second)]
        if not one_process:
            values = [value and re.sub(r"@\d+", "", value) for value in values]
        if values[0] == values[1]:
            continue
        if place.startswith("$"):
            return f"the sides differ in the environment variable {place[1:]}"
        owner, imported = (
            place.rpartition(".")[0],
            None in values and "module " in {each[:7] for each in values if each},
        )
        if owner in first and owner in second and not imported:
            return f"the sides differ in {place}, which holds for the whole process"
        if None not in values:
            return f"the sides import different copies of {place}"
    return None
