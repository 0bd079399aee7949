"""What trials.py and measuring.py keep, and simulation.py reads. Times are nanoseconds."""

from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from harness.config.settings import FlushChoice
from harness.model.records import Environment, Result
from harness.store.files import write_whole

Kind = Literal["identical", "slowed"]
# By shape and then round: the samples' mean and standard deviation. A shape that was decided early has fewer rounds.
Rounds = list[list[tuple[int, int]]]


class Design(Struct):
    """What has to stay the same from one recording to the next."""

    variant: str
    source_sha256: str
    shapes: list[str]
    threshold: str
    slowdown: str
    flush: FlushChoice


class Sizing(Struct):
    """The slowed variant's extra work, and what a measurement of its own found that to cost."""

    extra: list[int]  # by shape
    ratios: list[float]  # by shape, and last for the score
    pairs: int


class Trial(Struct):
    """One real gate, with the rounds of its two sides."""

    kind: Kind
    exit_code: int
    outcome: str
    ratio: float
    seconds: float
    samples: int  # in a round
    base: Rounds
    new: Rounds
    from_shell: bool = True  # otherwise torch was imported already, which `seconds` then leaves out
    apart: str = ""  # why the sides had separate processes, if they had


class Data(Struct):
    """The content of a data file."""

    design: Design
    environment: Environment
    sizing: Sizing
    trials: list[Trial] = []


def load(path: Path) -> Data:
    return msgspec.json.decode(path.read_bytes(), type=Data)


def save(data: Data, path: Path) -> None:
    """Write the data with a line for each trial, so that a later recording shows as added lines."""
    write_whole(path, msgspec.json.encode(data).replace(b'{"kind"', b'\n{"kind"') + b"\n")


def save_rounds(results: list[Result], path: Path) -> None:
    """Write rounds that were taken outside a gate, one process after another. A result is a line, without samples."""
    kept_fields = ("variant", "set", "case", "fidelity", "status", "stats")
    lines = [msgspec.json.encode({name: getattr(result, name) for name in kept_fields}) for result in results]
    write_whole(path, b"[" + b",\n".join(lines) + b"]\n")


def load_rounds(path: Path) -> dict[str, list[list[Result]]]:
    """Return the results that `save_rounds` wrote, by variant and then round."""
    rounds_by_variant: dict[str, list[list[Result]]] = {}
    for result in msgspec.json.decode(path.read_bytes(), type=list[Result]):
        rounds = rounds_by_variant.setdefault(result.variant, [])
        if not rounds or result.case == rounds[0][0].case:  # each round begins with the same case
            rounds.append([])
        rounds[-1].append(result)
    return rounds_by_variant
