"""Read the cases of a report's section. A case is a line with its arguments, and then a message or its times."""

import math
import re

from harness.model.records import Case, Stats
from harness.popcorn.decoding import MARK, Line, check_not_garbled
from harness.popcorn.report import Entry, Refusal

# A spec is the line that starts a case, such as "✅ k: 512; m: 4; n: 2880; seed: 4565".
_VALUE = r"(?:[\w+.-]+|\[[\w\s,.+-]*\]|\([\w\s,.+-]*\))"
_ARGUMENT = rf"[A-Za-z_]\w*:\s*{_VALUE}"
# A case of one argument has a stricter pattern, so that a line of a message is not taken for one.
_SINGLE_ARGUMENT = r"(?<=[✅❌] )[a-z_]+: [0-9]+|^[a-z_]+: [0-9]+"
_ARGUMENTS = rf"{_ARGUMENT}(?:\s*;\s*{_ARGUMENT})+|(?-i:{_SINGLE_ARGUMENT})"
_SPEC = re.compile(rf"(?P<mark>{MARK})(?P<arguments>{_ARGUMENTS})(?P<failed>\s+failed testing:)?", re.I)

# The times follow as "⏱ 11.6 ± 0.02 µs" and "⚡ 11.0 µs 🐌 17.1 µs". Any sign may stand for a pictogram, because
# not every way of saving a log keeps those.
_NUMBER = r"([0-9]+(?:\.[0-9]+)?(?:e[-+]?[0-9]+)?)"
_UNIT = r"(ns|[µμu]s|ms|s)"
_MEAN = re.compile(rf"[^\w-]*{_NUMBER}(?:\s*(?:±|\+/?-)\s*{_NUMBER})?\s*{_UNIT}", re.I)
_EXTREMES = re.compile(rf"[^\w-]*{_NUMBER}\s*{_UNIT}[^\w-]+{_NUMBER}\s*{_UNIT}", re.I)
_NANOSECONDS = {"ns": 1.0, "us": 1e3, "µs": 1e3, "μs": 1e3, "ms": 1e6, "s": 1e9}

_NOT_REACHED = re.compile(r"None|\W*", re.I)  # A case that was not reached reads "None", and then a dash.
_LONGEST = 400  # No spec or time is longer. Matching only this much of a line keeps the patterns quick.


def read_entries(lines: list[Line], timed: bool) -> list[Entry]:
    """Return the cases in these lines. `timed` says whether a case that passed has times. Raise Refusal on damage."""
    entries: list[Entry] = []
    for number, line in lines:
        text = line.strip()
        start = text[:_LONGEST]
        spec = _SPEC.fullmatch(start)
        if spec:
            check_not_garbled(number, spec["mark"])
            entries.append(Entry(number, _case(spec["arguments"]), _passed(spec, timed)))
        elif not entries or _NOT_REACHED.fullmatch(start):
            continue
        elif timed and entries[-1].passed:
            _read_times(entries[-1], number, start)
        else:
            entries[-1].notes.append(text.removeprefix(">").removesuffix("\\").strip())
    return entries


def _passed(spec: re.Match[str], timed: bool) -> bool | None:
    """Return whether a case passed, or None if its mark is missing. A timed case has a mark only if it failed."""
    if spec["failed"] or "❌" in spec["mark"]:
        return False
    if timed or "✅" in spec["mark"]:
        return True
    return None


def _case(arguments: str) -> Case:
    case: Case = {}
    for argument in arguments.split(";"):
        key, value = argument.split(":")
        case[key.strip().lower()] = _value(value.strip())
    return case


def _value(text: str) -> int | str:
    return int(text) if re.fullmatch(r"[-+]?[0-9]{1,18}", text) else text


def _read_times(entry: Entry, number: int, text: str) -> None:
    """Add one line of times to a case: first its mean and error, and then its best and worst."""
    mean_line = _MEAN.fullmatch(text)
    extremes_line = _EXTREMES.fullmatch(text)
    if mean_line and not entry.stats:
        mean, error, unit = mean_line.groups()
        entry.stats = Stats(mean=_nanoseconds(mean, unit), err=_nanoseconds(error, unit) if error else None)
    elif extremes_line and entry.stats and entry.stats.best is None:
        best, best_unit, worst, worst_unit = extremes_line.groups()
        entry.stats.best = _nanoseconds(best, best_unit)
        entry.stats.worst = _nanoseconds(worst, worst_unit)
    else:
        check_not_garbled(number, text)
        raise Refusal(number, f"cannot read '{text[:60]}'. popcorn writes times as '⏱ 11.6 ± 0.02 µs'", damaged=True)

    times = (entry.stats.mean, entry.stats.err, entry.stats.best, entry.stats.worst)
    all_finite = all(math.isfinite(time) for time in times if time is not None)
    if entry.stats.mean <= 0 or not all_finite:
        raise Refusal(number, f"'{text[:60]}' is not a possible time", damaged=True)


def _nanoseconds(number: str, unit: str) -> float:
    return round(float(number) * _NANOSECONDS[unit.lower()], 6)
