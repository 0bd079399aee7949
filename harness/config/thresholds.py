"""Thresholds say how large a change in time has to be before it counts."""

import re
from dataclasses import dataclass, field

from harness.config.settings import GateSettings
from harness.config.shapes.lists import expand
from harness.model.records import Case, Shape, shape_of
from harness.problem.spec import Spec

# A bare 0.5 or 3 is more likely a percentage without its sign than a fraction.
AMBIGUOUS_FROM = 0.5
MAX_THRESHOLD = 100.0  # as a fraction
_MAX_LENGTH = 40
_NUMBER = re.compile(r"\+?((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?)\s*(%?)")


def parse_threshold(text: str) -> float:
    """Return a threshold such as `3%`, `2.5%` or `0.03` as a fraction. Raise ValueError for any other text."""
    match = _NUMBER.fullmatch(text.strip()) if len(text) <= _MAX_LENGTH else None
    if not match:
        raise ValueError(
            f"'{text[:_MAX_LENGTH]}' is not a threshold. "
            "Write a percentage or a fraction that is not negative, such as 3% or 0.03"
        )
    number, percent_sign = match.groups()
    if not percent_sign and float(number) >= AMBIGUOUS_FROM:
        raise ValueError(f"'{number}' is ambiguous. Write {number}% or {float(number) * 100:g}%")
    share = float(number) / 100 if percent_sign else float(number)
    if share > MAX_THRESHOLD:
        raise ValueError(f"a threshold may be at most {MAX_THRESHOLD:.0%}")
    return share


@dataclass(frozen=True)
class Thresholds:
    """The thresholds of one comparison, as fractions."""

    overall: float
    imported_shape: float  # for a single shape, where one side was imported from a leaderboard report
    # These override the two above. The key is a variant and a shape, and None stands for any.
    special: dict[tuple[str | None, Shape | None], float] = field(default_factory=dict)

    @classmethod
    def everywhere(cls, share: float) -> "Thresholds":
        """Return the same threshold for every variant and shape."""
        return cls(share, share)

    @classmethod
    def from_settings(cls, gate: GateSettings, spec: Spec) -> "Thresholds":
        special = {}
        for rule in gate.thresholds:
            for shape in shapes_of_rule(spec, rule.shape) if rule.shape else [None]:
                special[rule.variant, shape] = parse_threshold(rule.threshold)
        return cls(parse_threshold(gate.threshold), parse_threshold(gate.imported_threshold), special)

    def of(self, variant: str, case: Case | None, imported: bool = False) -> float:
        """Return the threshold for a case, or for the score if `case` is None. The most specific rule applies."""
        shape = shape_of(case) if case else None
        for key in ((variant, shape), (variant, None), (None, shape)):
            if key in self.special:
                return self.special[key]
        if imported and case:
            return max(self.overall, self.imported_shape)
        return self.overall


def shapes_of_rule(spec: Spec, text: str) -> list[Shape]:
    """Return the shapes that a rule's shape or list of shapes stands for. Raise ValueError with the cause."""
    return [shape_of(spec.parse_shape(shape)) for shape in expand(text)]
