"""Find what the leaderboard's server refuses in a submission's source, before it runs anything."""

import ast
import io
import re
import tokenize

from harness.model.diagnostics import Warnings
from harness.problem.spec import Spec

GPU = "MI355X"
_MAX_LISTED_LINES = 5
_REFUSES_STREAM = 'the leaderboard\'s server refuses the word "stream", in any letter case and even in a comment'
_CUDA_GRAPHS = r"(?i)(?<!no-)cudagraph|cuda\.graphs?\b|make_graphed_callables|hipgraph\w"


def is_submission(source: bytes) -> bool:
    """Return whether the file has a `#!POPCORN` line, which says that it is meant for the leaderboard."""
    return bool(re.search(r"^\s*#!POPCORN\s", _text(source), re.IGNORECASE | re.MULTILINE))


def server_findings(source: bytes, spec: Spec) -> Warnings:
    """Return a warning for each of the server's rules that the source breaks."""
    text = _text(source)
    found: Warnings = {}
    if lines := _lines_with("(?i)stream", text):
        found[f"{_REFUSES_STREAM} ({lines})"] = "server-refuses"
    found |= _directive_findings(text, "leaderboard", [spec.board] if spec.board else [])
    found |= _directive_findings(text, "gpu", spec.gpus)
    if lines := _lines_with(_CUDA_GRAPHS, _without_comments(text)):
        found[f"the leaderboard's server has sometimes refused CUDA graphs ({lines})"] = "server-may-refuse"
    return found


def _directive_findings(text: str, key: str, allowed: list[str]) -> Warnings:
    """Return a warning if the line `#!POPCORN key` is missing or names none of the `allowed` values.

    `allowed` is empty for a problem folder that does not say which board it belongs to. Then nothing is checked.
    """
    if not allowed:
        return {}
    directive = re.search(rf"^\s*#!POPCORN\s+{key}s?[ \t]+(\S.*?)\s*$", text, re.IGNORECASE | re.MULTILINE)
    if not directive:
        missing = f"the line `#!POPCORN {key} {allowed[0]}` is missing"
        return {f"{missing}, so you will need popcorn's --{key} to submit this file": "server-rule"}
    if set(allowed).isdisjoint(directive[1].split()):
        return {f"`#!POPCORN {key}` names {directive[1][:60]}, not {' or '.join(allowed)}": "server-refuses"}
    return {}


def _without_comments(text: str) -> str:
    """Return the source without comments and docstrings, and with every line in its place.

    A text that is not valid Python is returned whole.
    """
    try:
        statements = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Expr)]
        tokens = list(tokenize.generate_tokens(io.StringIO(text).readline))
    except (SyntaxError, ValueError, tokenize.TokenError):
        return text
    lines = text.encode().split(b"\n")  # The columns of `ast` count bytes.
    for token in tokens:
        if token.type == tokenize.COMMENT:
            row = token.start[0] - 1
            lines[row] = lines[row].removesuffix(token.string.encode())
    for statement in statements:
        if isinstance(statement.value, ast.Constant):
            _blank_out(statement.value, lines)
    return b"\n".join(lines).decode()


def _blank_out(node: ast.expr, lines: list[bytes]) -> None:
    """Overwrite the node's source in `lines` with spaces."""
    last_line = node.end_lineno or node.lineno
    for number in range(node.lineno, last_line + 1):
        line = lines[number - 1]
        start = node.col_offset if number == node.lineno else 0
        end = node.end_col_offset if number == node.end_lineno else len(line)
        lines[number - 1] = line[:start].ljust(end or 0) + line[end:]


def _text(source: bytes) -> str:
    """Decode the source, with every kind of line end turned into a newline."""
    return io.TextIOWrapper(io.BytesIO(source), encoding="utf-8-sig", errors="replace").read()


def _lines_with(pattern: str, text: str) -> str:
    """Return the lines on which the pattern occurs, as in `line 3, 7`, or an empty string if there are none."""
    numbers = [str(number) for number, line in enumerate(text.split("\n"), 1) if re.search(pattern, line)]
    if not numbers:
        return ""
    more = ", …" if len(numbers) > _MAX_LISTED_LINES else ""
    return f"line {', '.join(numbers[:_MAX_LISTED_LINES])}{more}"
