"""Read and write the cases of a problem folder.

A case is any set of keyword arguments, with or without a seed, and one shape may occur several times.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from harness.model.records import LAYER, REPEAT, Case, Shape, Value, shape_of

_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
_WHOLE_NUMBER = re.compile(r"[-+]?[0-9]{1,18}")  # 18 digits always fit in 64 bits.


def checked_case(written: Mapping[str, Any]) -> Case:
    """Return a case in the form in which runs store it, or raise ValueError.

    Lists become tuples, as they do in the evaluators that take lists.
    """
    if not written:
        raise ValueError("a case needs at least one argument")
    case: Case = {}
    for key, value in written.items():
        if not key.isidentifier():
            raise ValueError(f"{key[:40]!r} cannot be the name of an argument")
        is_list = isinstance(value, list | tuple)
        items = value if is_list else [value]
        if not all(_is_storable(item) for item in items):
            raise ValueError(f"{key} must be a finite number, a word, true, false, or a flat list of those")
        case[key] = tuple(items) if is_list else _number_if_written_so(value)
    if type(case.get("seed", 0)) is not int:
        raise ValueError(f"seed must be a whole number, not {case['seed']!r}")
    return case


def number_repeats(cases: Iterable[Case]) -> list[Case]:
    """Return the cases, with a repeat number in the second and later cases of each shape.

    Runs match cases by shape, and the number counts as a part of the shape.
    """
    seen: Counter[Shape] = Counter()
    numbered = []
    for case in cases:
        shape = shape_of(case)
        seen[shape] += 1
        numbered.append({**case, REPEAT: seen[shape]} if seen[shape] > 1 else case)
    return numbered


def arguments(case: Case) -> Case:
    """Return the keyword arguments for `generate_input`, which are the case without its repeat number and layer."""
    return {key: value for key, value in case.items() if key not in (REPEAT, LAYER)}


def case_line(case: Case) -> str:
    """Return the case as the server writes it for the evaluator, such as `m: 4; seed: 1`."""
    fields = []
    for key, value in arguments(case).items():
        shown = list(value) if isinstance(value, tuple) else value
        fields.append(f"{key}: {shown}")
    return "; ".join(fields)


def parse_value(text: str) -> Value:
    """Return the value that a text stands for: a boolean, a number, a word, or a tuple of those in brackets."""
    text = text.strip()
    for opening, closing in ("[]", "()"):
        if text.startswith(opening) and text.endswith(closing):
            return tuple(_parse_scalar(item) for item in text[1:-1].split(",") if item.strip())
    return _parse_scalar(text)


def _parse_scalar(text: str) -> bool | int | float | str:
    text = text.strip().strip("'\"")
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if _WHOLE_NUMBER.fullmatch(text):
        return int(text)
    if _NUMBER.fullmatch(text):
        return float(text)
    return text


def _number_if_written_so(value: Any) -> Any:
    """Return a string that spells a number as that number, and any other value unchanged.

    YAML 1.1 takes 1e-5 for a string, and an evaluator reads a quoted "64" as a number.
    """
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        return _parse_scalar(value)
    return value


def _is_storable(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, int):
        return abs(value) < 2**63
    return isinstance(value, str) and value.isprintable()
