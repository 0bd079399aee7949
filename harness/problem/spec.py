"""What is known of a problem without torch: which cases are valid, and how much work each one is."""

from pathlib import Path
from typing import Protocol

from harness.model.records import Case
from harness.problem.mxfp4.spec import Mxfp4Spec

SEED_LIMIT = 2**31


class Spec(Protocol):
    """The description of a problem that the supervisor works with."""

    name: str
    board: str | None  # the leaderboard's name, where it is known
    folder: Path | None  # None for the built-in problem
    sha256: str | None  # of the folder's files
    gpus: list[str]  # the GPUs that the leaderboard runs on, where they are known
    target: str  # the target of a variant that names none

    def parse_shape(self, text: str) -> Case:
        """Return the case, without a seed, that the text of `--shape` stands for. Raise ValueError with the cause."""

    def validate(self, case: Case) -> None:
        """Raise ValueError with the cause unless inputs can be made for this case."""

    def edges(self) -> list[Case]:
        """Return small, awkward, valid cases. A folder has none, since only its author could say which are valid."""

    def seeded(self, case: Case) -> Case:
        """Return the case with the seed 0 added, if the problem takes a seed and the case has none."""

    def flops(self, case: Case) -> int | None:
        """Return the number of floating-point operations, or None if it is unknown."""

    def bytes(self, case: Case) -> int | None:
        """Return the least memory traffic that gives the answer, or None if it is unknown."""

    def published(self, case: Case) -> float | None:
        """Return the time in nanoseconds that the task publishes for aiter on an MI355X, or None if it has none."""


BUILT_IN: Spec = Mxfp4Spec()


def with_secret(case: Case, secret: int | None) -> Case:
    """Return the case as the leaderboard's secret run sees it, whose seed combines the case's seed and the secret.

    The two are combined by Cantor's pairing function. A case without a seed is returned unchanged.
    """
    seed = case.get("seed")
    if secret is None or not isinstance(seed, int):
        return case
    return {**case, "seed": seed + (seed + secret) * (seed + secret + 1) // 2}
