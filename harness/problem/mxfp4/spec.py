"""The cases of amd-mxfp4-mm: which are valid, and how much work each one is."""

import re
from pathlib import Path
from typing import cast

from harness.errors import suggest
from harness.model.records import LAYER, Case
from harness.model.targets import GFX950

MAX_ELEMENTS = 2**33  # The largest C in aiter's table of tuned shapes has 4.8e9.
_MULTIPLES = {"m": 1, "n": 16, "k": 64}  # Each dimension must be a multiple of its number here.
HARD_VALUES = ("zeros", "ties", "scales")
# These are the smallest shapes, shapes with ragged M and N, and shapes with a short last step of K. In all of them,
# n and k are multiples of 64, as the task promises.
_EDGE_SHAPES = ((1, 64, 64), (1, 64, 256), (17, 192, 512), (257, 64, 256), (3, 128, 320), (65, 320, 384), (7, 64, 2368))
_HARD_VALUES_CASE: Case = {"m": 17, "n": 192, "k": 512}
_PUBLISHED_NANOSECONDS: dict[tuple[object, ...], float] = {
    (4, 2880, 512): 8198.0,
    (16, 2112, 7168): 20873.0,
    (32, 4096, 512): 9462.0,
    (32, 2880, 512): 9173.0,
    (64, 7168, 2048): 12738.0,
    (256, 3072, 1536): 12219.0,
}


def dimensions(case: Case) -> tuple[int, int, int]:
    """Return m, n and k."""
    return cast(tuple[int, int, int], (case["m"], case["n"], case["k"]))


class Mxfp4Spec:
    """The built-in `Spec`. `Spec` says what each method returns."""

    name = "amd-mxfp4-mm"
    board: str | None = name
    folder: Path | None = None
    sha256: str | None = None
    gpus = ["MI355X"]  # noqa: RUF012 (a constant of the problem)
    target = GFX950

    def parse_shape(self, text: str) -> Case:
        """Return the case for `MxNxK`, or for `MxNxK:kind` with a kind of hard values."""
        sizes, _, values = text.strip().partition(":")
        parts = re.split(r"\s*[xX×,]\s*", sizes.strip())
        if len(parts) != 3 or not all(re.fullmatch(r"-?[0-9]{1,18}", part) for part in parts):
            raise ValueError("write a shape as MxNxK, for example 16x2112x7168")
        case: Case = {name: int(part) for name, part in zip(_MULTIPLES, parts, strict=True)}
        if values:
            case["values"] = values.strip().lower()
        self.validate(case)
        return case

    def edges(self) -> list[Case]:
        cases: list[Case] = [{"m": m, "n": n, "k": k, "seed": 0} for m, n, k in _EDGE_SHAPES]
        for kind in HARD_VALUES:
            cases.append({**_HARD_VALUES_CASE, "values": kind, "seed": 0})
        return cases

    def validate(self, case: Case) -> None:
        if "values" in case and case["values"] not in HARD_VALUES:
            raise ValueError(f"the values may be {', '.join(HARD_VALUES)}, not {case['values']!r}")
        for key in case:
            if key not in (*_MULTIPLES, "seed", "values", LAYER):
                raise ValueError(f"unknown key '{key}'. {suggest(key, [*_MULTIPLES, 'seed'])}")
        for name, multiple in _MULTIPLES.items():
            if name not in case:
                raise ValueError(f"{name} is missing; a case has m, n, k and a seed")
            size = case[name]
            if type(size) is not int or size < 1:
                raise ValueError(f"{name} must be a whole number from 1 up, not {size!r}")
            if size % multiple:
                raise ValueError(f"{name} must be a multiple of {multiple}, not {size}")
        m, n, k = dimensions(case)
        if max(m * k, n * k, m * n) > MAX_ELEMENTS:
            raise ValueError(f"A, B and C may have at most {MAX_ELEMENTS:,} elements each")

    def seeded(self, case: Case) -> Case:
        return {**case, "seed": case.get("seed", 0)}

    def flops(self, case: Case) -> int:
        m, n, k = dimensions(case)
        return 2 * m * n * k

    def bytes(self, case: Case) -> int:
        """Return the bytes of reading A in bfloat16, the packed B and its scales, and of writing C in bfloat16."""
        m, n, k = dimensions(case)
        return 2 * m * k + n * k // 2 + n * k // 32 + 2 * m * n

    def published(self, case: Case) -> float | None:
        shape = tuple(case.get(name) for name in _MULTIPLES)
        return _PUBLISHED_NANOSECONDS.get(shape)
