"""See which values a variant gives its parameters by itself, when TUNED has no entry for the case."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from harness.model.records import Params
from harness.portable.callers import watching_returns


def own_parameters(call: Callable[[], object], file: str, names: Sequence[str]) -> Params:
    """Make the call, and return the values that the file's functions last held under these names.

    They may be in a dict, a named tuple or a dataclass, or be local variables. A name that is never seen is left out.
    This is a guess, which only tells a search where to start.
    """
    best: Params = {}

    def on_return(variables: dict[str, Any], result: Any) -> None:
        nonlocal best
        for holder in _holders([variables, *variables.values(), result]):
            found = {name: holder[name] for name in names if name in holder and _is_plain(holder[name])}
            if len(found) >= len(best):
                best = found

    with watching_returns(file, on_return):
        call()
    return best


def _holders(values: list[Any]) -> Iterator[Mapping[str, Any]]:
    """Yield those of the values that hold others by name, each as a mapping."""
    for value in values:
        if isinstance(value, dict):
            yield value
        elif isinstance(value, tuple) and hasattr(value, "_fields"):
            yield dict(zip(value._fields, value, strict=True))
        elif dataclasses.is_dataclass(value):
            yield {field.name: getattr(value, field.name, ...) for field in dataclasses.fields(value)}


def _is_plain(value: object) -> bool:
    return value is None or type(value) in (bool, int, float, str)
