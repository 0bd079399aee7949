"""A submission, as the supervisor hands it to a worker."""

import hashlib

from msgspec import Struct

from harness.model.targets import GFX950


class Tree(Struct, kw_only=True):
    """Where one side of a gate takes the user's code from. All paths are absolute."""

    root: str  # the side's checkout
    origin: str  # the working tree; what an import finds there is taken from `root` instead
    sealed: bool  # whether it is a fault to read any file of `origin`, and not only one that `root` has too
    shares_data: bool = False  # `sealed` then holds for modules and libraries alone
    cwd: str | None = None  # from where the side's relative paths start, if not from the command's folder
    differing: list[str] = []  # files of `origin` that `root` lacks or has otherwise, and that native code might read
    is_checkout: bool = False  # a gate's copy of a repository
    import_paths: list[str] | None = None  # in place of those of the command's settings
    shared_paths: list[str] = []  # files and folders of `origin` that both sides use as they are
    installed_copies: list[str] = []  # of the user's packages, which belong to neither side


class Variant(Struct, kw_only=True):
    """A submission as it was when the run began. Editing its file afterwards changes nothing in the run."""

    name: str
    path: str  # absolute
    source: bytes
    target: str = GFX950
    named: bool = False  # asked for on the command line
    tree: Tree | None = None

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.source).hexdigest()
