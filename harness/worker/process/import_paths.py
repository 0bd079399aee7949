"""Let a variant import from the folders of `gate.import_paths`."""

import sys
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from harness.model.variant import Variant


def add_import_paths(folders: list[str], variant: Variant) -> None:
    """Put the folders first on the import path. Only in a gate's checkout may they hide a module beside the variant."""
    is_in_checkout = variant.tree is not None and variant.tree.is_checkout
    if folders and not is_in_checkout:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _BesideVariant(folders, Path(variant.path)))
    sys.path[:0] = folders


class _BesideVariant(MetaPathFinder):
    """Finds a module that lies both in the folders and beside the variant, as if the folders were not on the path.

    A copy of a variant and its helpers would otherwise be judged by the helpers of the original.
    """

    def __init__(self, folders: list[str], variant_file: Path) -> None:
        self._folders = folders
        self._variant_file = variant_file
        self._usual_path = [*sys.path, str(variant_file.parent)]

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if path is not None:  # a submodule comes from wherever its package did
            return None
        beside = PathFinder.find_spec(name, [str(self._variant_file.parent)])
        listed = PathFinder.find_spec(name, self._folders)
        if not beside or not listed:
            return None
        if not beside.origin and not listed.origin:  # a namespace package, which has a part in each folder
            return _with_part_first(PathFinder.find_spec(name), self._variant_file.parent / name)
        if not beside.origin or _is_same_file(beside.origin, str(self._variant_file)):
            return None  # a folder of data, or the variant itself, may have the name of a package
        if listed.origin and _is_same_file(beside.origin, listed.origin):
            return None
        return PathFinder.find_spec(name, self._usual_path)


def _with_part_first(spec: ModuleSpec | None, part: Path) -> ModuleSpec | None:
    """Return a namespace package with this part first. Its parts become a list, which Python does not reorder."""
    if spec and not spec.origin:
        spec.submodule_search_locations = list(dict.fromkeys([str(part), *(spec.submodule_search_locations or [])]))
    return spec


def _is_same_file(first: str, second: str) -> bool:
    return Path(first).resolve() == Path(second).resolve()
