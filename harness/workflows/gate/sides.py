"""Make the sides of a gate ready: a checkout each, with its own settings, variants and build."""

import hashlib
import importlib.metadata
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlparse

from msgspec.structs import replace

from harness import git
from harness.config import aiter
from harness.config.variants import read_source, select_variants
from harness.config.workspace import FILE_NAME, Workspace, open_workspace
from harness.errors import HarnessError, NoVerdict
from harness.git import checkouts, revisions
from harness.model.records import Git
from harness.model.variant import Tree, Variant
from harness.paths import PACKAGE, cache_root
from harness.running.locks import locked
from harness.running.progress import tell
from harness.store.privacy import portable_path

_PROSE = (".md", ".rst")


@dataclass
class Side:
    label: str
    workspace: Workspace  # this side's settings, and its folder
    variants: list[Variant]
    git: Git | None
    notes: list[str] = field(default_factory=list)
    absent: set[str] = field(default_factory=set)  # asked for or registered, but without a file on this side
    aiter_version: str | None = None  # where the repository is aiter itself: its copy has no .git to ask
    tuned: bool = True  # whether the winners in its tuned.json are used


def file_side(workspace: Workspace, path: Path, name: str, other: Path | None = None, is_base: bool = False) -> Side:
    """A submission file, where it lies. Its folder and that of the `other` side's file take the place of checkouts.

    A side may read in the other's folder only a file that it does not have itself, and BASE may import nothing there.
    """
    path = path.resolve()
    targets = {Path(entry.path).resolve(): entry.target for entry in workspace.variants.values()}
    variant = Variant(name=name, path=str(path), source=read_source(path), target=workspace.spec.target, named=True)
    variant.target = targets.get(path, variant.target)
    if other and other.parent != path.parent:
        # A home or temporary folder holds much that is no part of NEW.
        crowded = other.parent in (Path.home().resolve(), Path(tempfile.gettempdir()).resolve())
        shared = [workspace.root / name for name in workspace.settings.gate.shared_paths]
        variant.tree = Tree(
            root=str(path.parent),
            origin=str(other.parent),
            sealed=is_base and not crowded,
            shares_data=True,
            shared_paths=[*workspace.library_paths, *map(str, shared)],
        )
    return Side(portable_path(path, workspace.root), workspace, [variant], None)


class Checkouts:
    """Their folders keep their names from gate to gate, so that compilers' caches stay warm."""

    def __init__(self, workspace: Workspace, repository: Path, folder: Path) -> None:
        self._workspace = workspace
        self._repository = repository
        self._folder = folder

    def side(self, slot: str, commit: str | None, words: Sequence[str]) -> Side:
        """A commit, or the working tree, with the variants that `words` name, or all."""
        root = self._folder / slot / self._repository.name
        shutil.rmtree(root, ignore_errors=True)
        outputs = [self._workspace.results, self._workspace.reports, cache_root().resolve()]
        if commit:
            checkouts.export_commit(self._repository, commit, root)
            facts = revisions.describe_commit(commit, self._repository)
        else:
            checkouts.copy_working_tree(self._repository, root, outputs)
            facts = git.describe(self._workspace.root)
        label = commit[:10] if commit else "the working tree"
        home = root / self._workspace.root.relative_to(self._repository)
        file = home / (self._workspace.file.name if self._workspace.file else FILE_NAME)
        notes = []
        if not file.is_file():
            home.mkdir(parents=True, exist_ok=True)
            file.write_bytes(self._workspace.file.read_bytes() if self._workspace.file else b"variants: {}")
            if commit and self._workspace.file:
                notes.append(f"{label} has no {file.name}, so the working tree's stands in for it")
        try:
            side = Side(label, open_workspace(file, self._workspace.problem, self._workspace.root), [], facts, notes)
        except HarnessError as error:
            raise HarnessError(str(error).replace(f"{root}/", f"{label}:")) from None
        gate = side.workspace.settings.gate
        shared = [self._workspace.root / path for path in gate.shared_paths]
        self._link(shared, root)
        self._use_own_aiter(side, root, shared)
        tree = Tree(
            root=str(root),
            origin=str(self._repository),
            sealed=True,
            cwd=self._own_cwd(root),
            differing=self._differing(commit, outputs) if commit else [],
            import_paths=[str(home / folder) for folder in gate.import_paths],
            shared_paths=[*map(str, shared), *side.workspace.problem_files, str(aiter.home())],
            installed_copies=_installed_copies(self._repository),
        )
        self._add_variants(side, words, tree)
        return side

    def _own_cwd(self, root: Path) -> str | None:
        """The current folder in this side's copy, so that a relative path leads to the side's own file."""
        if not Path.cwd().is_relative_to(self._repository):
            return None
        folder = root / Path.cwd().relative_to(self._repository)
        folder.mkdir(parents=True, exist_ok=True)
        return str(folder)

    def _differing(self, commit: str, outputs: Sequence[Path]) -> list[str]:
        changed = checkouts.changed_since(self._repository, commit)
        kept = (path for path in changed if path.suffix not in _PROSE)
        return [str(path) for path in kept if not any(map(path.is_relative_to, outputs))]

    def _link(self, shared: Sequence[Path], root: Path) -> None:
        """Let a relative path reach a shared file or folder that git ignores."""
        for path in (Path(os.path.normpath(path)) for path in shared):
            if path.is_relative_to(self._repository) and path.exists():
                link = root / path.relative_to(self._repository)
                if not os.path.lexists(link):
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(path)

    def _use_own_aiter(self, side: Side, root: Path, shared: Sequence[Path]) -> None:
        """An aiter inside the repository is part of what is gated, however the settings name it."""
        settings = side.workspace.settings
        if not settings.aiter_source:
            return
        named = Path(settings.aiter_source).resolve()
        if any(named.is_relative_to(path.resolve()) for path in shared):
            return
        own = self._inside(named, root)
        package = aiter.package_in(own)
        if not package:
            name = named.relative_to(self._repository)
            raise NoVerdict(
                f"aiter_source: only the working tree has {name}, and not {side.label}. "
                "Commit it, or list it under gate.shared_paths to let both sides use it as it is."
            )
        settings.aiter_source = str(own)
        if package.parent == root and side.git:
            side.aiter_version = aiter.Checkout(package, side.git.commit, side.git.dirty).version

    def _add_variants(self, side: Side, words: Sequence[str], tree: Tree) -> None:
        root, registered = Path(tree.root), side.workspace.variants
        for entry in registered.values():
            entry.path = str(self._inside(Path(entry.path), root))
        by_lower = {name.lower(): name for name in registered}
        present = []
        for word in words or registered:
            name = word if word in registered else by_lower.get(word.lower())
            path = Path(registered[name].path) if name else self._inside(Path(word).expanduser().absolute(), root)
            if path.is_file():
                present.append(name or str(path))
            else:
                side.absent.add(word)
        for variant in select_variants(side.workspace, present) if present else []:
            side.variants.append(replace(variant, tree=tree, named=bool(words)))
            if not Path(variant.path).is_relative_to(root):
                side.notes.append(f"{variant.name} lies outside the repository, so no revision has a file of its own")

    def _inside(self, path: Path, root: Path) -> Path:
        """This side's own file, however the settings reach it: by an absolute path, through a link, or through `..`."""
        if not path.resolve().is_relative_to(root) and path.is_relative_to(root) and ".." in path.parts:
            path = self._repository / path.relative_to(root)
        path = path.resolve()
        if path.is_relative_to(self._repository) and not path.is_relative_to(root):
            return root / path.relative_to(self._repository)
        return path


@contextmanager
def open_checkouts(workspace: Workspace) -> Iterator[Checkouts]:
    repository = revisions.repository_of(workspace.root)
    folder = cache_root().resolve() / "checkouts" / hashlib.sha256(os.fsencode(repository)).hexdigest()[:16]
    waiting = "Another gate is using this repository's checkouts. Waiting for it to finish."
    with locked(f"checkouts {folder}", lambda: tell(waiting)):
        try:
            yield Checkouts(workspace, repository, folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _installed_copies(repository: Path) -> list[str]:
    """What a plain `pip install` copied out of the repository. It is the same for both sides."""
    copies: set[str] = set()
    for distribution in importlib.metadata.distributions():
        with suppress(ValueError):
            source = json.loads(distribution.read_text("direct_url.json") or "{}")
            folder = Path(unquote(urlparse(source.get("url", "")).path))
            if "dir_info" in source and not source["dir_info"].get("editable") and folder.is_relative_to(repository):
                tops = {file.parts[0] for file in distribution.files or []} - {"..", PACKAGE.name}
                copies.update(str(distribution.locate_file(top)) for top in tops)
    return sorted(copies)
