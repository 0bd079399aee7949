"""Find the changes since a commit in files that the audited kernels need on ROCm, and that the audit never runs."""

import json
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from harness import git
from harness.config.aiter import CK_GEMM_IN_CHECKOUT, CK_IN_CHECKOUT, Checkout, find_ck
from harness.config.aiter_host_code import ASM_GEMM, CK_GEMM, MISSING, PADDING, digest, fingerprint, read_code
from harness.git.checkouts import changed_names
from harness.model.audit import FAMILIES, AuditFinding, Family
from harness.model.diagnostics import signature

_PACKAGE = "aiter/__init__.py"
_RECIPES = "aiter/jit/optCompilerConfig.json"  # the sources and flags of each compiled module
_MODULES: dict[Family, tuple[str, ...]] = {
    "asm": ("module_gemm_a4w4_asm", "module_gemm_common"),
    "ck": ("module_gemm_a4w4_blockscale", "module_gemm_common"),
}
_CK_HEADER = f"{CK_GEMM_IN_CHECKOUT}/include/gemm_a4w4_blockscale_common.cuh"
# A recipe may name more sources than these.
_SOURCES: dict[Family, tuple[str, ...]] = {"asm": (ASM_GEMM, PADDING), "ck": (CK_GEMM, PADDING, _CK_HEADER)}
_GENERATORS: dict[Family, str] = {"asm": "hsa/codegen.py", "ck": f"{CK_GEMM_IN_CHECKOUT}/gen_instances.py"}
_BUILD_TOOLS = "aiter/jit/*.py"
_TOOLS_OF_OTHER_OPERATORS = "aiter/jit/utils/*_recipes.py"
# The audit compiles the header. Each call compares the other three with the versions that our host code follows.
_CHECKED_BY_THE_AUDIT = {_CK_HEADER, ASM_GEMM, PADDING, CK_GEMM}
_INCLUDE_FOLDERS = ("csrc/include", f"{CK_GEMM_IN_CHECKOUT}/include")
_CPP_SUFFIXES = (".h", ".hpp", ".cuh", ".cu", ".cpp")

_INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
_SOURCE_IN_RECIPE = re.compile(r"\{AITER_CSRC_DIR\}/([\w./-]+\.(?:cu|cpp))\b")
# One header has a macro with the Python bindings of each of aiter's operators.
_BINDINGS_OF_OTHER_OPERATORS = re.compile(r"^#define (?!\w*A4W4|GEMM_COMMON)\w+_PYBIND\b(?:.*\\\n)*.*", re.MULTILINE)


def changed_host_code(checkout: Checkout, commit: str) -> dict[Family, list[AuditFinding]]:
    """Return, for each family, a `host-code` finding for each file that it needs, that has changed and cannot run."""
    changed = sorted(changed_names(checkout.root, commit))
    return {family: list(_findings(checkout, commit, changed, family)) for family in FAMILIES}


def _findings(checkout: Checkout, commit: str, changed: list[str], family: Family) -> Iterator[AuditFinding]:
    root = checkout.root
    needed = {_PACKAGE}
    if family in _MODULES:
        needed |= {_RECIPES, _GENERATORS[family], *filter(_is_build_tool, changed)}
        needed |= _compiled_files(root, family) - _CHECKED_BY_THE_AUDIT
    for name in changed:
        if name in needed:
            version = _version(name, read_code(root / name))
            if version != _version(name, git.ask(root, "show", f"{commit}:./{name}")):
                yield _finding(name, version, "has changed, and the audit cannot run it")
    if family == "ck" and str(CK_IN_CHECKOUT) in changed and (ck := find_ck(checkout)) and ck.is_from_wheel:
        pinned = git.ask(root, "rev-parse", f":./{CK_IN_CHECKOUT}") or MISSING
        why = "names another commit of CK, and the audit did not build with it because the submodule is empty"
        yield _finding(str(CK_IN_CHECKOUT), pinned, why)


def _finding(name: str, version: str, why: str) -> AuditFinding:
    cause = f"aiter's {name} {why}. Check this change on ROCm"
    return AuditFinding(kind="host-code", cause=cause, signature=signature(name, version))


def _is_build_tool(name: str) -> bool:
    return fnmatchcase(name, _BUILD_TOOLS) and not fnmatchcase(name, _TOOLS_OF_OTHER_OPERATORS)


def _version(name: str, text: str | None) -> str:
    """Return a digest of those parts of a file that can affect the GEMMs."""
    if text is None:
        return MISSING
    text = text.removeprefix("\ufeff").strip()
    if name == _RECIPES:
        return digest(json.dumps([_recipes(text, family) for family in _MODULES], sort_keys=True))
    if name.endswith(_CPP_SUFFIXES):
        return fingerprint(_BINDINGS_OF_OTHER_OPERATORS.sub("", text))
    return digest(text)


def _recipes(text: str, family: Family) -> list[Any]:
    """Return the recipes of a family's modules, or the whole text if it is malformed."""
    try:
        recipes = json.loads(text)
    except ValueError:
        return [text]
    return [recipes.get(module) for module in _MODULES[family]] if isinstance(recipes, dict) else [text]


def _compiled_files(root: Path, family: Family) -> set[str]:
    """Return a family's C++ sources, and each path at which the compiler may look for a header that they include."""
    recipes = json.dumps(_recipes(read_code(root / _RECIPES) or "", family))
    waiting = [*_SOURCES[family], *(f"csrc/{name}" for name in _SOURCE_IN_RECIPE.findall(recipes))]
    found = set()
    while waiting:
        name = waiting.pop()
        if name in found:
            continue
        found.add(name)
        for header in _INCLUDE.findall(read_code(root / name) or ""):
            folders = (PurePosixPath(name).parent, *_INCLUDE_FOLDERS)
            waiting += [os.path.normpath(f"{folder}/{header}") for folder in folders]
    return found
