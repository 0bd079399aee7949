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
from harness.paths import PACKAGE, builtin_root, cache_root
from harness.running.locks import locked
from harness.running.progress import tell
from harness.store.privacy import portable_path

SHORT_COMMIT = 10  # how many characters of a commit's hash are shown
_PROSE_SUFFIXES = (".md", ".rst")  # a change to such a file cannot affect a kernel


@dataclass
class Side:
    """BASE or NEW, ready to be measured."""

    label: str
    workspace: Workspace  # this side's settings, and its folder
    variants: list[Variant]
    git: Git | None
    notes: list[str] = field(default_factory=list)
    absent: set[str] = field(default_factory=set)  # asked for or registered, but without a file on this side
    aiter_version: str | None = None  # set if the repository is aiter itself, because its copy has no .git to ask
    tuned: bool = True  # whether the winners in its tuned.json are used
    is_working_tree: bool = False
    root: Path | None = None  # of a revision's copy of the repository
    own_variants: set[str] = field(default_factory=set)  # the names of the user's variants that lie in that copy


def file_side(workspace: Workspace, path: Path, name: str, other: Path | None = None, is_base: bool = False) -> Side:
    """Return the side for a submission file, which runs where it lies, as a variant called `name`.

    The folders of this file and of the `other` side's file take the place of checkouts. In the other side's folder, a
    side may read only a file that it does not have itself, and BASE may import nothing.
    """
    path = path.resolve()
    targets = {Path(entry.path).resolve(): entry.target for entry in workspace.variants.values()}
    target = targets.get(path, workspace.spec.target)
    variant = Variant(name=name, path=str(path), source=read_source(path), target=target, named=True)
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
    return Side(label=portable_path(path, workspace.root), workspace=workspace, variants=[variant], git=None)


class Checkouts:
    """Copies of one repository's revisions, one for each side.

    Their folders keep their names from gate to gate, so that compilers' caches stay warm.
    """

    def __init__(self, workspace: Workspace, repository: Path, folder: Path) -> None:
        self._workspace = workspace
        self._repository = repository
        self._folder = folder

    def side(self, slot: str, commit: str | None, words: Sequence[str]) -> Side:
        """Copy a commit into the folder `slot`, and return its side. Without a commit, copy the working tree.

        The side has the variants that `words` name, or all that it registers.
        """
        root = self._folder / slot / self._repository.name
        shutil.rmtree(root, ignore_errors=True)
        if commit:
            checkouts.export_commit(self._repository, commit, root)
            description = revisions.describe_commit(commit, self._repository)
        else:
            checkouts.copy_working_tree(self._repository, root, self._output_folders())
            description = git.describe(self._workspace.root)
        side = self._open_side(root, commit, description)
        shared = [self._workspace.root / path for path in side.workspace.settings.gate.shared_paths]
        self._link_shared_paths(shared, root)
        self._use_own_aiter(side, root, shared)
        self._add_variants(side, words, self._tree(side, root, commit, shared))
        return side

    def _output_folders(self) -> list[Path]:
        """Return the folders that the harness writes. They belong to neither side."""
        return [self._workspace.results, self._workspace.reports, cache_root().resolve()]

    def _workspace_folder(self, root: Path) -> Path:
        """Return where the workspace lies in the checkout at `root`."""
        return root / self._workspace.root.relative_to(self._repository)

    def _open_side(self, root: Path, commit: str | None, description: Git | None) -> Side:
        """Return a side with the checkout's settings, and no variants yet.

        A checkout without a settings file gets a copy of the working tree's.
        """
        label = commit[:SHORT_COMMIT] if commit else "the working tree"
        current_file = self._workspace.file
        file = self._workspace_folder(root) / (current_file.name if current_file else FILE_NAME)
        notes = []
        if not file.is_file():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(current_file.read_bytes() if current_file else b"variants: {}")
            if commit and current_file:
                notes.append(f"{label} has no {file.name}, so it uses the working tree's")
        try:
            workspace = open_workspace(file, self._workspace.problem, origin=self._workspace.root)
        except HarnessError as error:
            # Name the file by its revision, because the user does not know the checkout's folder.
            raise HarnessError(str(error).replace(f"{root}/", f"{label}:")) from None
        return Side(
            label=label,
            workspace=workspace,
            variants=[],
            git=description,
            notes=notes,
            is_working_tree=not commit,
            root=root,
        )

    def _tree(self, side: Side, root: Path, commit: str | None, shared: Sequence[Path]) -> Tree:
        """Return the rules for which files this side's workers may use."""
        return Tree(
            root=str(root),
            origin=str(self._repository),
            sealed=True,
            cwd=self._own_cwd(root),
            differing=self._differing_files(commit) if commit else [],
            is_checkout=True,
            import_paths=side.workspace.import_paths,
            shared_paths=[*map(str, shared), *side.workspace.problem_files, str(aiter.home())],
            installed_copies=_installed_copies(self._repository),
        )

    def _own_cwd(self, root: Path) -> str | None:
        """Return the current folder in this side's copy, so that a relative path leads to the side's own file."""
        if not Path.cwd().is_relative_to(self._repository):
            return None
        folder = root / Path.cwd().relative_to(self._repository)
        folder.mkdir(parents=True, exist_ok=True)
        return str(folder)

    def _differing_files(self, commit: str) -> list[str]:
        """Return the working tree's files that differ from the commit, apart from prose and the harness's outputs."""
        outputs = self._output_folders()
        differing = []
        for path in checkouts.changed_since(self._repository, commit):
            is_output = any(path.is_relative_to(folder) for folder in outputs)
            if path.suffix not in _PROSE_SUFFIXES and not is_output:
                differing.append(str(path))
        return differing

    def _link_shared_paths(self, shared: Sequence[Path], root: Path) -> None:
        """Link shared files and folders into the checkout, so that a relative path reaches those that git ignores."""
        for written in shared:
            path = Path(os.path.normpath(written))
            if path.is_relative_to(self._repository) and path.exists():
                link = root / path.relative_to(self._repository)
                if not os.path.lexists(link):
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(path)

    def _use_own_aiter(self, side: Side, root: Path, shared: Sequence[Path]) -> None:
        """Point `aiter_source` at the side's own copy of aiter, unless it is a shared path.

        An aiter inside the repository is part of what is gated, however the settings name it.
        """
        settings = side.workspace.settings
        if not settings.aiter_source:
            return
        named = Path(settings.aiter_source).resolve()
        if any(named.is_relative_to(path.resolve()) for path in shared):
            return
        own = self._in_checkout(named, root)
        package = aiter.package_in(own)
        if not package:
            name = named.relative_to(self._repository)
            raise NoVerdict(
                f"aiter_source: {name} is in the working tree, but not in {side.label}. "
                "Commit it, or list it under gate.shared_paths to let both sides use it as it is."
            )
        settings.aiter_source = str(own)
        if package.parent == root and side.git:
            modified = side.is_working_tree and aiter.differs_from_commit(self._repository)
            side.aiter_version = aiter.Checkout(package).version_at(side.git.commit, modified)

    def _add_variants(self, side: Side, words: Sequence[str], tree: Tree) -> None:
        """Give the side the variants that `words` name, or all that it registers. Note those that it lacks."""
        root = Path(tree.root)
        registered = side.workspace.variants
        # Settings without `variants` get these. They are not the user's, even if the harness is a submodule.
        defaults = {
            name for name, entry in registered.items() if Path(entry.path).parent == builtin_root() / "variants"
        }
        for entry in registered.values():
            entry.path = str(self._in_checkout(Path(entry.path), root))
        by_lower_case = {name.lower(): name for name in registered}
        present = []
        for word in words or registered:
            name = word if word in registered else by_lower_case.get(word.lower())
            if name:
                file = Path(registered[name].path)
            else:  # the word is a path
                given = Path(word).expanduser().absolute()
                file = self._in_checkout(given, root)
            if file.is_file():
                present.append(name or str(file))
            else:
                side.absent.add(word)
        if not present:  # an empty selection would mean every variant
            return
        for variant in select_variants(side.workspace, present):
            side.variants.append(replace(variant, tree=tree, named=bool(words)))
            if not Path(variant.path).is_relative_to(root):
                side.notes.append(
                    f"{variant.name} is outside the repository, so its file is the same in every revision"
                )
            elif variant.name not in defaults and Path(variant.path).resolve().is_relative_to(root):
                side.own_variants.add(variant.name)

    def _in_checkout(self, path: Path, root: Path) -> Path:
        """Return the checkout's own copy of a file in the repository. Any other file is only resolved.

        The settings may reach the file by an absolute path, through a link, or through `..`.
        """
        # A path that climbs out of the checkout was written to start from the real repository.
        if not path.resolve().is_relative_to(root) and path.is_relative_to(root) and ".." in path.parts:
            path = self._repository / path.relative_to(root)
        path = path.resolve()
        if path.is_relative_to(self._repository) and not path.is_relative_to(root):
            return root / path.relative_to(self._repository)
        return path


@contextmanager
def open_checkouts(workspace: Workspace) -> Iterator[Checkouts]:
    """Lock the checkouts of the workspace's repository against other gates, and delete them afterwards."""
    repository = revisions.repository_of(workspace.root)
    key = hashlib.sha256(os.fsencode(repository)).hexdigest()[:16]
    folder = cache_root().resolve() / "checkouts" / key
    waiting = "Another gate is using this repository's checkouts. Waiting for it to finish."
    with locked(f"checkouts {folder}", lambda: tell(waiting)):
        try:
            yield Checkouts(workspace, repository, folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _installed_copies(repository: Path) -> list[str]:
    """Return what a plain `pip install` copied out of the repository. Both sides would import those same files."""
    copies: set[str] = set()
    for distribution in importlib.metadata.distributions():
        with suppress(ValueError):  # a package's metadata may be malformed
            if _was_copied_from(distribution, repository):
                top_level = {file.parts[0] for file in distribution.files or []}
                top_level -= {"..", PACKAGE.name}  # scripts outside site-packages, and the harness itself
                copies.update(str(distribution.locate_file(name)) for name in top_level)
    return sorted(copies)


def _was_copied_from(distribution: importlib.metadata.Distribution, repository: Path) -> bool:
    """Return whether pip installed the package from a folder in the repository, and not as an editable install."""
    source = json.loads(distribution.read_text("direct_url.json") or "{}")
    if "dir_info" not in source or source["dir_info"].get("editable"):
        return False
    folder = Path(unquote(urlparse(source.get("url", "")).path))
    return folder.is_relative_to(repository)
