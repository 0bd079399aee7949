"""Read what a variant declares for tuning without running it, and write chosen parameters back into its source."""

import ast
import io
import math
import tokenize
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path

from harness.errors import HarnessError
from harness.model.records import LAYER, REPEAT, Case, Value
from harness.model.variant import Variant
from harness.store.tuning import Params

MAX_PARAMETERS = 32
MAX_VALUES = 1024
EXAMPLE = 'TUNE = {"block": [16, 32, 64]} and TUNED = {}'

Key = tuple[Value, ...]  # the arguments of a case under which TUNED holds its parameters
Space = dict[str, list[Value | None]]  # the values that each parameter may take


@dataclass(frozen=True)
class Tunable:
    """A variant with its declarations TUNE, TUNE_BY and TUNED."""

    variant: Variant
    space: Space  # TUNE
    by: tuple[str, ...] | None  # TUNE_BY
    table: dict[Key, Params]  # TUNED, as the file has it
    before: str  # the source before the value of TUNED
    after: str  # the source after the value of TUNED

    @property
    def size(self) -> int:
        """The number of combinations of parameter values."""
        return math.prod(len(values) for values in self.space.values())

    def key(self, case: Case) -> Key:
        """Return the key under which the variant looks this case up in TUNED."""
        arguments = sorted(set(case) - {"seed", REPEAT, LAYER}, key=str.lower)
        names: Sequence[str]
        if self.by:
            names = self.by
        elif arguments == ["k", "m", "n"]:
            names = ("m", "n", "k")
        else:
            names = arguments
        for name in names:
            if name not in arguments:
                raise HarnessError(f"{self.variant.path}: TUNE_BY names {name!r}; a case has {', '.join(arguments)}.")
        return tuple(case[name] for name in names)

    def allows(self, params: Params) -> bool:
        """Return whether `params` gives every parameter one of the values that TUNE lists for it."""
        return params.keys() == self.space.keys() and all(params[name] in self.space[name] for name in params)

    def nearest(self, seen: Params) -> Params:
        """Return the candidate that is most like these values. A parameter that they lack gets its middle value."""
        return {name: _nearest_value(values, seen.get(name, ...)) for name, values in self.space.items()}

    def source(self, chosen: Iterable[tuple[Case, Params]]) -> bytes:
        """Return the source with these choices added to TUNED. A case with empty parameters keeps the file's entry."""
        return self.with_table(self.table | {self.key(case): params for case, params in chosen if params})

    def with_table(self, table: Mapping[Key, object]) -> bytes:
        """Return the source with `table` as the value of TUNED.

        The new value takes as many lines as the old one. So no line moves, tracebacks point into the user's file, and
        compilers find what they have cached.
        """
        encoding, _ = tokenize.detect_encoding(io.BytesIO(self.variant.source).readline)
        newlines = decode_source(self.variant.source).count("\n") - (self.before + self.after).count("\n")
        value = ascii(dict(table)).removesuffix("}") + "\n" * newlines + "}"
        return (self.before + value + self.after).encode(encoding)


def _nearest_value(values: list[Value | None], wanted: object) -> Value | None:
    for value in values:
        if value == wanted:
            return value
    numbers = [value for value in values if isinstance(value, int | float)]
    if numbers and isinstance(wanted, int | float):
        return min(numbers, key=lambda number: abs(number - wanted))
    return values[(len(values) - 1) // 2]


def require_tunable(variant: Variant) -> Tunable:
    """Return the variant's tuning declarations, or raise HarnessError if it has none."""
    tunable = read_tunable(variant)
    if tunable is None:
        raise HarnessError(
            f"{variant.path} declares nothing to tune. Write {EXAMPLE} at its top level: see docs/guides/tune.md."
        )
    return tunable


def read_tunable(variant: Variant) -> Tunable | None:
    """Return the variant's tuning declarations, or None if it has no TUNE. Raise HarnessError if one is malformed."""
    try:
        text = decode_source(variant.source)
        tree = ast.parse(text, Path(variant.path).name)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise HarnessError(f"{variant.path}: not valid Python: {error}.") from None
    declared = _declarations(tree, variant)
    if "TUNE" not in declared:
        return None
    space = _read_space(declared["TUNE"], variant)
    if "TUNED" not in declared:
        raise _error(
            variant, declared["TUNE"], "TUNE needs `TUNED = {}` beside it, where the chosen values are written"
        )
    tuned = declared["TUNED"]
    table = _read_table(tuned, variant)
    by = _read_tune_by(declared["TUNE_BY"], variant) if "TUNE_BY" in declared else None
    start = _offset(text, tuned.lineno, tuned.col_offset)
    end = _offset(text, tuned.end_lineno or 0, tuned.end_col_offset or 0)
    return Tunable(variant, space, by, table, before=text[:start], after=text[end:])


def _declarations(tree: ast.Module, variant: Variant) -> dict[str, ast.expr]:
    """Return the expressions that the module's top level assigns to TUNE, TUNE_BY and TUNED."""
    found: dict[str, ast.expr] = {}
    for statement in tree.body:
        if not isinstance(statement, ast.Assign | ast.AnnAssign) or statement.value is None:
            continue
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        for target in targets:
            if isinstance(target, ast.Name) and target.id in ("TUNE", "TUNE_BY", "TUNED"):
                if target.id in found:
                    raise _error(variant, target, f"{target.id} is set twice; keep one")
                found[target.id] = statement.value
    return found


def _read_space(node: ast.expr, variant: Variant) -> Space:
    if not isinstance(node, ast.Dict) or not 0 < len(node.keys) <= MAX_PARAMETERS:
        raise _error(variant, node, f"TUNE must be a dict of 1 to {MAX_PARAMETERS} parameters: {EXAMPLE}")
    space: Space = {}
    for key, listed in zip(node.keys, node.values, strict=True):
        name = key.value if isinstance(key, ast.Constant) else None
        if not isinstance(name, str) or name in space:
            raise _error(
                variant, listed, "each key of TUNE must be a parameter's name in quotes, and may appear only once"
            )
        values = _literal(listed, variant, f"TUNE[{name!r}]")
        # A slice finds the excess values, because `len` overflows on a huge range.
        if not isinstance(values, list | tuple | range) or not values or values[MAX_VALUES:]:
            raise _error(variant, listed, f"TUNE[{name!r}] must be a list, tuple or range of 1 to {MAX_VALUES} values")
        if not all(_is_value(value) for value in values):
            raise _error(
                variant, listed, f"the values of TUNE[{name!r}] must be finite numbers, strings, True, False or None"
            )
        space[name] = list(dict.fromkeys(values))
    return space


def _read_table(node: ast.expr, variant: Variant) -> dict[Key, Params]:
    table = _literal(node, variant, "TUNED")
    if not isinstance(table, dict) or not all(_is_entry(key, params) for key, params in table.items()):
        raise _error(variant, node, 'TUNED must be {}, or hold entries such as (4, 2880, 512): {"block": 16}')
    return table


def _read_tune_by(node: ast.expr, variant: Variant) -> tuple[str, ...] | None:
    names = _literal(node, variant, "TUNE_BY")
    if names is None:
        return None
    if not isinstance(names, tuple | list) or not names or not all(isinstance(name, str) for name in names):
        raise _error(variant, node, 'TUNE_BY must list arguments of a case, such as ("m", "n", "k")')
    return tuple(names)


def _literal(node: ast.expr, variant: Variant, what: str) -> object:
    """Return the value of a literal, or of a call of `range` on literals."""
    try:
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "range" and not node.keywords:
            return range(*map(ast.literal_eval, node.args))
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        raise _error(
            variant, node, f"{what} is read without running the file, so write its values as literals"
        ) from None


def _is_value(value: object) -> bool:
    """Return whether a run can store this as a parameter's value: None, a string, or a finite 64-bit number."""
    return value is None or isinstance(value, str) or (isinstance(value, int | float) and abs(value) < 2**63)


def _is_entry(key: object, params: object) -> bool:
    if not isinstance(key, tuple) or not isinstance(params, dict):
        return False
    return all(isinstance(name, str) and _is_value(value) for name, value in params.items())


def _offset(text: str, line: int, column: int) -> int:
    """Return the index in `text` of a position from `ast`, which counts columns in bytes of UTF-8."""
    lines = text.split("\n")
    line_start = sum(len(earlier) + 1 for earlier in lines[: line - 1])
    before_column = lines[line - 1].encode()[:column].decode()
    return line_start + len(before_column)


def _error(variant: Variant, node: ast.expr, cause: str) -> HarnessError:
    return HarnessError(f"{variant.path}:{node.lineno}: {cause}.")
