"""What is known of a problem without torch: which cases are valid, and how much work each one is."""

from pathlib import Path
from typing import Protocol

from harness.model.records import Case
from harness.problem.mxfp4.spec import Mxfp4Spec

SEED_LIMIT = 2**31


class Spec(Protocol):
    name: str
    board: str | None  # the leaderboard's name, where it is known
    folder: Path | None  # None for the built-in problem
    sha256: str | None  # of the folder's files
    gpus: list[str]  # on which the leaderboard runs, where they are known
    target: str  # of a variant that names none

    def parse_shape(self, text: str) -> Case:
        """A case without its seed, from the text of `--shape`. Raises ValueError with the cause."""

    def validate(self, case: Case) -> None:
        """Raise ValueError with the cause unless inputs can be made for this case."""

    def edges(self) -> list[Case]:
        """Small, awkward, valid cases. Only the problem's author could say which those of a folder are."""

    def seeded(self, case: Case) -> Case:
        """With the seed 0, if the problem takes a seed and the case has none."""

    def flops(self, case: Case) -> int | None: ...

    def bytes(self, case: Case) -> int | None:
        """The least memory traffic that gives the answer."""

    def published(self, case: Case) -> float | None:
        """The time that the task publishes for aiter on an MI355X, in nanoseconds."""


BUILT_IN: Spec = Mxfp4Spec()


def with_secret(case: Case, secret: int | None) -> Case:
    """The case as the leaderboard's secret run sees it: its seed paired with the secret by Cantor's function."""
    if secret is None or not isinstance(seed := case.get("seed"), int):
        return case
    return {**case, "seed": seed + (seed + secret) * (seed + secret + 1) // 2}
