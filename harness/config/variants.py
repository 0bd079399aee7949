"""Turn the names and paths on a command line into variants."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from harness.config.submission_files import MAX_FILE_NAME_BYTES, find_submissions
from harness.config.workspace import Workspace
from harness.errors import HarnessError, suggest
from harness.model.variant import Variant
from harness.paths import builtin_root

MAX_SOURCE_BYTES = 16 * 2**20
MAX_NAME_DEPTH = 3  # A file's variant name has at most this many parts, as in `team/v2/submission`.


def select_variants(workspace: Workspace, words: Sequence[str]) -> list[Variant]:
    """Return the variants that the words name, in that order, or all registered variants if there are no words."""
    if not words and not workspace.variants:
        raise HarnessError(
            f"{workspace.file or workspace.spec.name} registers no variant. Add one under `variants`, or name a file."
        )
    identified = []
    for word in words or workspace.variants:
        identified += _identify(workspace, word)
    chosen = list(dict.fromkeys(identified))
    names = _name_files([item for item in chosen if isinstance(item, Path)], workspace)
    variants = []
    for item in chosen:
        if isinstance(item, Path):
            source = read_source(item)
            variant = Variant(name=names[item], path=str(item), source=source, target=workspace.spec.target, named=True)
        else:
            entry = workspace.variants[item]
            source = read_source(Path(entry.path), f" Correct variants.{item} in {workspace.file or 'the task'}.")
            variant = Variant(name=item, path=entry.path, source=source, target=entry.target, named=bool(words))
        variants.append(variant)
    return variants


def built_in_variant(name: str) -> Variant:
    """Return a variant that comes with the harness, whatever the settings register under its name."""
    path = builtin_root() / "variants" / f"{name}.py"
    return Variant(name=name, path=str(path), source=read_source(path))


def has_built_in_source(variant: Variant) -> bool:
    """Return whether a variant is one that comes with the harness, or an unchanged copy of one."""
    return any(path.read_bytes() == variant.source for path in (builtin_root() / "variants").glob("*.py"))


def read_source(path: Path, remedy: str = "") -> bytes:
    """Return the bytes of a variant's file. `remedy` is added to the error for a file that cannot be read."""
    shown = str(path).encode(errors="replace").decode()
    if shown != str(path):
        raise HarnessError(f"{shown}: this path has bytes that are not text, so a run cannot name it. Rename it.")
    try:
        with path.open("rb") as file:
            source = file.read(MAX_SOURCE_BYTES + 1)
    except OSError as error:
        raise HarnessError(f"{path}: cannot read this variant: {error.strerror}.{remedy}") from None
    if len(source) > MAX_SOURCE_BYTES:
        raise HarnessError(f"{path}: a variant may have at most {MAX_SOURCE_BYTES // 2**20} MiB.")
    return source


def _identify(workspace: Workspace, word: str) -> list[str | Path]:
    """Return what one word stands for: a name for each registered variant, and a path for each other file."""
    if word in workspace.variants:
        return [word]
    path = Path(word).expanduser()
    if len(os.fsencode(path.name)) <= MAX_FILE_NAME_BYTES and path.is_file():
        files = [path]
    else:
        for name in workspace.variants:
            if name.lower() == word.lower():
                return [name]
        files = find_submissions(word)
    if not files:
        looks_like_a_path = "/" in word or path.suffix.lower() == ".py"
        if not looks_like_a_path:
            raise HarnessError(f"Unknown variant '{word}'. {suggest(word, workspace.variants)}")
        files = [path]  # Reading it will say what is wrong with the path.
    # A file that is registered under several names gets the first of them.
    registered = {Path(entry.path).resolve(): name for name, entry in reversed(workspace.variants.items())}
    resolved = [file.resolve() for file in files]
    return [registered.get(file, file) for file in resolved]


def _name_files(paths: list[Path], workspace: Workspace) -> dict[Path, str]:
    """Return a distinct variant name for each file.

    A file is named by its stem. If that is taken, as many of its folders are put in front as it takes to make the name
    unique. If that fails too, the name has one folder and, where needed, a number.
    """
    choices = {path: _possible_names(path) for path in paths}
    uses = Counter(name for candidates in choices.values() for name in set(candidates))
    taken = set(workspace.variants)
    names = {}
    for path, candidates in choices.items():
        unique = [name for name in candidates if uses[name] == 1 and name not in taken]
        wanted = unique[0] if unique else candidates[1]
        name = wanted
        number = 1
        while name in taken:
            number += 1
            name = f"{wanted}-{number}"
        taken.add(name)
        names[path] = name
    return names


def _possible_names(path: Path) -> list[str]:
    """Return `c`, `b/c` and `a/b/c` for the file /a/b/c.py."""
    parts = [*path.parent.parts[1:], path.stem]
    return ["/".join(parts[-depth:]) for depth in range(1, MAX_NAME_DEPTH + 1)]
