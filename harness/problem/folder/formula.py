"""Evaluate arithmetic over a case's arguments, such as `2 * m * n * k`. A formula is never run as code."""

import ast
import operator
from collections.abc import Callable

from harness.errors import suggest
from harness.model.records import Case

MAX_LENGTH = 500
_OPERATORS: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
}
_RULE = f"a formula has at most {MAX_LENGTH} characters: numbers, a case's arguments, brackets and + - * / // **"


def evaluate(formula: str, case: Case) -> int:
    """Return the formula's value for a case, rounded to a count. Raise ValueError if it is malformed or gives none."""
    if len(formula) > MAX_LENGTH:
        raise ValueError(_RULE)
    no_count = f"'{formula}' does not give a number from 0 to 2**63"
    try:
        tree = ast.parse(formula.strip(), mode="eval")
        count = round(_value(tree.body, case))
    except (SyntaxError, RecursionError):
        raise ValueError(_RULE) from None
    except (ArithmeticError, TypeError):  # a division by zero, an overflow or a complex number
        raise ValueError(no_count) from None
    if not 0 <= count < 2**63:
        raise ValueError(no_count)
    return count


def _value(node: ast.expr, case: Case) -> float:
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        return _OPERATORS[type(node.op)](_value(node.left, case), _value(node.right, case))
    if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
        return float(node.value)
    if not isinstance(node, ast.Name):
        raise ValueError(_RULE)
    value = case.get(node.id)
    if not isinstance(value, int | float):
        numbers = [key for key in case if isinstance(case[key], int | float)]
        raise ValueError(f"a case has no number called '{node.id}'. {suggest(node.id, numbers)}")
    return float(value)
