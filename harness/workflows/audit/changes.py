"""Choose the configurations that the changes since a commit can affect. In doubt, a whole family is chosen."""

import ast
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path, PurePosixPath

from harness import git
from harness.config.aiter_configs import (
    TABLES,
    TRITON_CONFIGS,
    family_of_folder,
    is_default,
    is_tuning_table,
    triton_family,
)
from harness.git.checkouts import changed_names
from harness.model.audit import FAMILIES, Family
from harness.model.probes import LAYOUT_MODULES, MODULES, Entry, Listed

_COMPILED: set[Family] = {"asm", "ck"}
_MEASUREMENTS = {"us", "tflops", "bw", "errRatio"}  # columns of a table that decide no launch
# The first pattern that fits a file outside aiter's Python says which families depend on it. Others affect none.
_DEPENDENTS: list[tuple[str, set[Family]]] = [
    ("hsa/gfx950/f4gemm/", {"asm"}),
    ("hsa/codegen.py", {"asm"}),
    ("csrc/py_itfs_cu/asm_gemm_a4w4", {"asm"}),
    ("csrc/py_itfs_cu/gemm_common", _COMPILED),
    ("csrc/ck_gemm_a4w4_blockscale/", {"ck"}),
    ("csrc/include/aiter_enum.h", set(FAMILIES)),
    ("csrc/include/", _COMPILED),
    ("3rdparty/", {"ck"}),
    (f"{TABLES}/a4w4_blockscale_untuned", _COMPILED),  # Its columns are the key by which the tables are merged.
    (f"{TABLES}/", set()),
    (f"{TRITON_CONFIGS}/", set()),
    ("aiter/jit/", _COMPILED),
    ("aiter/", set(FAMILIES)),
    ("requirements", set(FAMILIES)),  # These three may pin another Triton.
    ("setup.py", set(FAMILIES)),
    ("pyproject.toml", set(FAMILIES)),
]


def affected(listed: Listed, root: Path, commit: str) -> list[Entry]:
    """Return the entries that can behave otherwise than at the commit."""
    changed = changed_names(root, commit)
    families: set[Family] = set()
    files: set[str] = set()
    buckets: set[tuple[str, str]] = set()
    changed_rows: set[str] = set()
    for name in changed:
        if family := triton_family(name):
            old = _text_at(root, commit, name)
            is_there = (root / name).exists()
            if is_default(name) and (old is None or not is_there):  # It decides in which folder the loader looks.
                families.add(family)
            elif not is_there:  # Its shapes now get the default.
                defaults = [entry.configuration for entry in listed.entries if entry.is_default]
                files |= {default.file for default in defaults if default.family == family}
            elif (changed_buckets := _changed_buckets(old, root / name)) is not None:
                buckets |= {(name, bucket) for bucket in changed_buckets}
            else:
                files.add(name)
        elif is_default(name) and (family := family_of_folder(name)):  # The loader may prefer a Gluon folder.
            families.add(family)
        elif is_tuning_table(name):
            rows = _changed_rows(root, commit, name)
            if rows is None:
                families |= _COMPILED
            else:
                changed_rows |= rows
        else:
            families |= _dependents(name, root, tuple(listed.imported))

    def is_affected(entry: Entry) -> bool:
        own = entry.configuration
        if not own.file.endswith((".json", ".csv")):  # It stands for a family whose files were not found.
            return bool(changed)
        if own.family in families or own.file in files or (own.file, own.bucket) in buckets:
            return True
        if not changed_rows or not is_tuning_table(own.file):
            return False
        table_does_not_load = any(finding.kind == "error" for finding in own.findings)
        return table_does_not_load or any(_may_share_an_m(own.name, row) for row in changed_rows)

    return [entry for entry in listed.entries if is_affected(entry)]


def _text_at(root: Path, commit: str, name: str) -> str | None:
    return git.ask(root, "show", f"{commit}:./{name}")


def _changed_buckets(old: str | None, file: Path) -> set[str] | None:
    """Return the buckets whose settings have changed, or None if the file has other buckets or does not load."""
    try:
        before, now = (json.loads(text, object_pairs_hook=tuple) for text in (old or "", file.read_text("utf-8")))
    except ValueError:
        return None
    if not isinstance(before, tuple) or not isinstance(now, tuple):
        return None
    if [name for name, _ in before] != [name for name, _ in now]:
        return None
    # Python holds 1, 1.0 and true equal, and Triton does not.
    return {name for (name, was), (_, settings) in zip(before, now, strict=True) if repr(was) != repr(settings)}


def _changed_rows(root: Path, commit: str, name: str) -> set[str] | None:
    """Return the names of the rows that a table has gained or lost, or None if all rows may mean something else."""
    old = (_text_at(root, commit, name) or "").splitlines()
    file = root / name
    new = file.read_text(encoding="utf-8", errors="replace").strip().splitlines() if file.exists() else []
    headers = {lines[0] for lines in (old, new) if lines}
    columns = headers.pop().split(",") if len(headers) == 1 else []
    if not {"M", "N", "K"} <= set(columns):
        return None
    difference = Counter(old[1:])
    difference.subtract(new[1:])
    rows = [line.split(",") for line, count in difference.items() if count and line.strip()]
    if any(len(cells) != len(columns) for cells in rows):
        return None
    empty = {column for cells in rows for column, cell in zip(columns, cells, strict=True) if not cell}
    if empty - _MEASUREMENTS:  # An empty cell can change a whole column's type.
        return None
    shapes = [[cells[columns.index(column)] for column in "MNK"] for cells in rows]
    if not all(size.isdecimal() for shape in shapes for size in shape):
        return None
    return {"a4w4/" + "x".join(shape) for shape in shapes}


def _may_share_an_m(name: str, other: str) -> bool:
    """Return whether adding or removing the second row can change which M lead to the first."""
    m, _, layer = name.partition("#")[0].removeprefix("a4w4/").partition("x")
    other_m, _, other_layer = other.removeprefix("a4w4/").partition("x")
    if layer != other_layer or not m.isdecimal():
        return False
    # The lookup rounds M up, to at most twice its size or to 16. Above 8192 it may round M down to that.
    return int(other_m) <= int(m) <= max(2 * int(other_m), 16) or int(m) == 8192 < int(other_m)


def _dependents(name: str, root: Path, imported: tuple[str, ...]) -> set[Family]:
    """Return the families that may depend on a file of the checkout."""
    if name.startswith("aiter/") and name.endswith(".py"):
        module = ".".join(PurePosixPath(name).with_suffix("").parts).removesuffix(".__init__")
        importers = {family for family in FAMILIES if module in _modules_of(family, root)}
        # A module that was loaded, and that no import statement leads to, may belong to any family.
        return importers or (set(FAMILIES) if module in imported else set())
    if name.endswith(".md"):
        return set()
    return next((families for start, families in _DEPENDENTS if name.startswith(start)), set())


@cache
def _modules_of(family: Family, root: Path) -> set[str]:
    """Return the modules of aiter that a family's wrapper can import, also inside functions."""
    found = {"aiter"}  # It imports every operator, so it is not followed.
    waiting = [MODULES[family], *LAYOUT_MODULES]
    while waiting:
        module = waiting.pop()
        if module not in found and module.startswith("aiter."):
            found.add(module)
            waiting += [module.rpartition(".")[0], *_imports_of(module, root)]
    return found


@cache
def _imports_of(module: str, root: Path) -> list[str]:
    path = root.joinpath(*module.split("."))
    is_package = (path / "__init__.py").is_file()
    try:
        tree = ast.parse((path / "__init__.py" if is_package else path.with_suffix(".py")).read_bytes())
    except (OSError, SyntaxError, ValueError):  # It is no module, or one that fails before it imports anything.
        return []
    package = module.split(".") if is_package else module.split(".")[:-1]
    return list(_named_modules(ast.walk(tree), package))


def _named_modules(nodes: Iterable[ast.AST], package: list[str]) -> Iterator[str]:
    """Yield all that these import statements may mean as a module. aiter imports its build tools by bare names."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
            yield from (f"aiter.jit.utils.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) - node.level + 1] if node.level else []
            source = ".".join([*start, *filter(None, [node.module])])
            yield from (source, f"aiter.jit.utils.{source}")
            yield from (f"{source}.{alias.name}" for alias in node.names)
