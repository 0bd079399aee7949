"""What the leaderboard's server refuses in a submission's source, before it runs anything."""

import ast
import io
import re
import tokenize

from harness.model.diagnostics import Warnings
from harness.problem.spec import Spec

GPU = "MI355X"
_GRAPHS = r"(?i)(?<!no-)cudagraph|cuda\.graphs?\b|make_graphed_callables|hipgraph\w"


def is_submission(source: bytes) -> bool:
    """Whether the file says, by a `#!POPCORN` line, that it is meant for the leaderboard."""
    return bool(re.search(r"^\s*#!POPCORN\s", _text(source), re.IGNORECASE | re.MULTILINE))


def server_findings(source: bytes, spec: Spec) -> Warnings:
    text = _text(source)
    found: Warnings = {}
    if lines := _lines_with("(?i)stream", text):
        found[f'the server refuses the word "stream", in any case and in comments too ({lines})'] = "server-refuses"
    found |= _directive_findings(text, "leaderboard", [spec.board] if spec.board else [])
    found |= _directive_findings(text, "gpu", spec.gpus)
    if lines := _lines_with(_GRAPHS, _without_remarks(text)):
        found[f"the leaderboard's server has sometimes refused CUDA graphs ({lines})"] = "server-may-refuse"
    return found


def _directive_findings(text: str, key: str, allowed: list[str]) -> Warnings:
    """`allowed` is empty for a problem folder that does not say which board it belongs to."""
    if not allowed:
        return {}
    directive = re.search(rf"^\s*#!POPCORN\s+{key}s?[ \t]+(\S.*?)\s*$", text, re.IGNORECASE | re.MULTILINE)
    if not directive:
        return {f"the line `#!POPCORN {key} {allowed[0]}` is missing, so popcorn will need --{key}": "server-rule"}
    if set(allowed).isdisjoint(directive[1].split()):
        return {f"`#!POPCORN {key}` names {directive[1][:60]}, not {' or '.join(allowed)}": "server-refuses"}
    return {}


def _without_remarks(text: str) -> str:
    """Without comments and docstrings, and with every line in its place. A text that is no Python stays whole."""
    try:
        statements = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Expr)]
        tokens = list(tokenize.generate_tokens(io.StringIO(text).readline))
    except (SyntaxError, ValueError, tokenize.TokenError):
        return text
    lines = text.encode().split(b"\n")  # the columns of `ast` count bytes
    for token in tokens:
        if token.type == tokenize.COMMENT:
            row = token.start[0] - 1
            lines[row] = lines[row].removesuffix(token.string.encode())
    for constant in (node.value for node in statements if isinstance(node.value, ast.Constant)):
        for number in range(constant.lineno, (constant.end_lineno or constant.lineno) + 1):
            line = lines[number - 1]
            start = constant.col_offset if number == constant.lineno else 0
            end = constant.end_col_offset if number == constant.end_lineno else len(line)
            lines[number - 1] = line[:start].ljust(end or 0) + line[end:]
    return b"\n".join(lines).decode()


def _text(source: bytes) -> str:
    return source.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").replace("\r", "\n")


def _lines_with(pattern: str, text: str) -> str:
    numbers = [str(number) for number, line in enumerate(text.split("\n"), 1) if re.search(pattern, line)]
    if not numbers:
        return ""
    more = ", …" if len(numbers) > 5 else ""
    return f"line {', '.join(numbers[:5])}{more}"
