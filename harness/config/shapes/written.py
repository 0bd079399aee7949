"""The entries under `cases` in harness.yaml that stand for several cases: a text, a list of sizes, or a model."""

import itertools
import math
from pathlib import Path

from harness.config.settings import SHAPE_TEXT
from harness.config.shapes.lists import MAX_SHAPES, TOO_MANY
from harness.config.shapes.sets import DEFAULT_TOKENS, ShapeSet, shapes_of_model, shapes_of_text
from harness.errors import suggest
from harness.model.records import Case, Value
from harness.model.sweeps import Sweep
from harness.problem.spec import Spec

_MODEL_KEYS = ("model", "tp", "tokens")


def shapes_of_entry(spec: Spec, written: Case, folder: Path) -> ShapeSet | None:
    """Return the cases of a text or a model, or None for any other entry. Paths start in `folder`.

    A problem folder may have an argument called `model`, so only the built-in problem takes a model here.
    """
    if SHAPE_TEXT in written:
        return shapes_of_text(spec, str(written[SHAPE_TEXT]), folder, folder)
    entry = {key.lower(): value for key, value in written.items()}
    if spec.folder or "model" not in entry:
        return None
    for key in entry:
        if key not in _MODEL_KEYS:
            raise ValueError(f"unknown key '{key}'. {suggest(key, _MODEL_KEYS)}")
    tp = str(entry.get("tp", 1))
    if not tp.isdecimal() or int(tp) < 1:
        raise ValueError(f"tp must be a whole number from 1 up, not {tp[:20]}")
    tokens = ",".join(map(str, _as_list(entry.get("tokens", DEFAULT_TOKENS))))
    return shapes_of_model(spec, str(entry["model"]), int(tp), tokens, folder, folder)


def combinations(spec: Spec, written: Case) -> tuple[list[Case], Sweep | None]:
    """Return the cases of an entry such as `{m: [1, 16], n: 64, k: 64}`. In a problem folder, a list is one value."""
    if spec.folder:
        return [written], None
    choices = [_as_list(value) for value in written.values()]
    count = math.prod(map(len, choices))
    if count == 0:
        raise ValueError("a list of sizes is empty")
    if count > MAX_SHAPES:
        raise ValueError(TOO_MANY)
    cases = [dict(zip(written, values, strict=True)) for values in itertools.product(*choices)]
    return cases, Sweep() if count > 1 else None


def _as_list(value: Value) -> list[Value]:
    return list(value) if isinstance(value, tuple) else [value]
