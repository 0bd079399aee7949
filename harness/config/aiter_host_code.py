"""aiter's host code: the files that build and launch its compiled GEMMs. None of it runs without ROCm."""

import hashlib
import re
from pathlib import Path

ASM_GEMM = "csrc/py_itfs_cu/asm_gemm_a4w4.cu"
PADDING = "csrc/py_itfs_cu/gemm_common.cu"
CK_GEMM = "csrc/ck_gemm_a4w4_blockscale/gemm_a4w4_blockscale.cu"
CK_GEMM_BY_ID = "csrc/ck_gemm_a4w4_blockscale/gemm_a4w4_blockscale_tune.cu"
MISSING = "missing"  # stands for the fingerprint of a file that the checkout lacks

_LITERAL = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_COMMENT_OR_LITERAL = re.compile(rf"//[^\n]*|/\*.*?\*/|({_LITERAL})", re.DOTALL)
_TOKEN = re.compile(rf"{_LITERAL}|\w+|\+\+|--|&&|\|\||<<|>>|->|::|[-+*/%&|^<>=!]=|\S")


def fingerprint(code: str) -> str:
    """Return a digest of C++ code that stays the same if only its comments or its layout change."""
    spliced = code.replace("\\\n", "")
    without_comments = _COMMENT_OR_LITERAL.sub(lambda found: found[1] or " ", spliced)
    tokens = []
    for line in without_comments.split("\n"):
        if line.lstrip().startswith("#"):  # in a directive, a space or the end of the line has a meaning
            tokens.append(" ".join(line.split()))
        else:
            tokens += _TOKEN.findall(line)
    return digest("\n".join(tokens))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def read_code(file: Path) -> str | None:
    """Return the text of a file, or None if there is no such file."""
    return file.read_text("utf-8-sig", errors="replace") if file.is_file() else None
