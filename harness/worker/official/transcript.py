"""Read the `key: value` lines that an evaluator writes to POPCORN_FD."""

import math
import re
from dataclasses import dataclass, field

from harness.model.records import Stats

_LINE = re.compile(r"(?:(test|benchmark)\.([0-9]{1,9})\.(\w+)|check|[\w-]+-count): ?(.*)")


@dataclass
class TranscriptCase:
    """What the evaluator has said of one case."""

    values: dict[str, str] = field(default_factory=dict)

    @property
    def spec(self) -> str | None:
        return self.values.get("spec")

    @property
    def failed(self) -> bool:
        return self.values.get("status", "pass") != "pass"

    @property
    def concluded(self) -> bool:
        return "status" in self.values or "mean" in self.values

    @property
    def message(self) -> str:
        return self.values.get("error", "").replace("\\n", "\n").strip()

    @property
    def stats(self) -> Stats | None:
        """The statistics of a timed case. Older evaluators leave some of them out."""
        mean = self._number("mean")
        runs = self._number("runs")
        if not mean:
            return None
        others = {name: self._number(name) for name in ("std", "err", "best", "worst")}
        return Stats(runs=int(runs) if runs else None, mean=mean, **others)

    def _number(self, name: str) -> float | None:
        try:
            number = float(self.values.get(name, ""))
        except ValueError:
            return None
        return number if math.isfinite(number) and number >= 0 else None


def read_transcript(text: str) -> list[TranscriptCase]:
    """Return the cases in the order of their first lines. A line without a key continues an error message."""
    entries: dict[tuple[str, str], TranscriptCase] = {}
    in_message_of: TranscriptCase | None = None
    for line in text.splitlines():
        found = _LINE.fullmatch(line)
        if not found:
            if in_message_of:
                in_message_of.values["error"] += f"\n{line}"
            continue
        case_set, index, key, value = found.groups()
        in_message_of = None
        if case_set:  # other lines are about the whole run
            entry = entries.setdefault((case_set, index), TranscriptCase())
            entry.values[key] = value
            if key == "error":
                in_message_of = entry
    return list(entries.values())
