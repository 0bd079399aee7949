"""Find and check the settings, and the folders that belong to them."""

import dataclasses
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import asdict, replace

from harness.config.aiter import find_checkout, home as aiter_home, package_in
from harness.config.problem_settings import check_against, defaults_for, for_another_problem
from harness.config.settings import GateSettings, Settings, VariantEntry
from harness.config.thresholds import parse_threshold
from harness.config.typed_yaml import TypedYaml
from harness.model.rules import RulesName
from harness.paths import builtin_root
from harness.problem.folder.spec import FolderSpec
from harness.problem.spec import BUILT_IN, Spec

FILE_NAME = "harness.yaml"
NAME_RULE = "a name is printable text without a colon or a leading dash"


@dataclass(frozen=True)
class Workspace:
    root: Path
    file: Path | None  # None where the built-in settings apply
    settings: Settings
    variants: dict[str, VariantEntry]  # with absolute paths
    spec: Spec = BUILT_IN
    problem: Path | None = None  # from the command line
    notes: list[str] = field(default_factory=list)

    @property
    def chosen_problem(self) -> str | None:
        """The one problem whose runs a summary shows. None where no problem was named, so that all are shown."""
        return self.spec.name if self.spec.folder else None

    @property
    def problem_files(self) -> list[str]:
        """The files of a problem folder, which belong to no variant."""
        if not isinstance(self.spec, FolderSpec):
            return []
        return [str(path.resolve()) for path in self.spec.task.paths]

    @property
    def library_paths(self) -> list[str]:
        """What a submission finds on the leaderboard too, wherever it lies here: the problem's files and aiter."""
        checkout = find_checkout(self.settings.aiter_source)
        if not checkout:
            return [*self.problem_files, str(aiter_home())]
        parts = [checkout.package, *(checkout.root / name for name in ("hsa", "csrc", "3rdparty"))]
        return [*self.problem_files, str(aiter_home()), *map(str, parts)]

    def under(self, rules: RulesName) -> "Workspace":
        """The same settings, with samples taken by these rules."""
        settings = replace(self.settings, protocol=replace(self.settings.protocol, rules=rules))
        return dataclasses.replace(self, settings=settings)

    @property
    def results(self) -> Path:
        return self.root / "results"

    @property
    def candidates(self) -> Path:
        return self.results / "candidates"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    def with_rounds(self, rounds: int | None) -> "Workspace":
        """As `--rounds` changes it."""
        protocol = replace(self.settings.protocol, rounds=rounds or self.settings.protocol.rounds)
        return dataclasses.replace(self, settings=replace(self.settings, protocol=protocol))

    def estimating(self, asked: bool) -> "Workspace":
        """As `--estimate` changes it."""
        return dataclasses.replace(self, settings=replace(self.settings, estimates="always")) if asked else self


def open_workspace(config: Path | None = None, problem: Path | None = None, origin: Path | None = None) -> Workspace:
    """The settings in `config`, else in the nearest harness.yaml upward, else the built-in ones.

    `problem` takes the place of the file's. `origin` is the folder that `config` was copied from, if it is a copy.
    """
    built_in = TypedYaml(builtin_root() / FILE_NAME).read(Settings)
    file = config or _nearest(Path.cwd())
    if file is None:
        spec = FolderSpec(problem) if problem else BUILT_IN
        settings = _bound(defaults_for(spec, built_in), spec)
        return Workspace(Path.cwd(), None, settings, _entries(settings, builtin_root(), spec), spec, problem)
    document, root = TypedYaml(file), file.absolute().parent.resolve()
    written = document.peek("problem")
    own = (origin or root) / Path(written.replace("\\", "/")).expanduser() if written else None
    spec = FolderSpec(folder) if (folder := problem or own) else BUILT_IN
    defaults = defaults_for(spec, built_in, document.read(Settings, built_in).protocol.rules)
    settings = document.read(Settings, defaults)
    notes = []
    # Without `problem`, a file's cases are the built-in problem's, and a file that has none suits any.
    if problem and (_another(own, spec) if own else settings.cases != defaults.cases):
        alike = not own and spec.name == BUILT_IN.name
        settings = for_another_problem(settings, defaults, built_in, keep_variants=alike)
        notes.append(
            f"{file.name} is for another problem, so its cases{'' if alike else ' and variants'} are left out."
        )
    _check_names(settings, document)
    check_against(spec, settings, defaults, document)
    _check_thresholds(settings.gate, spec, document)
    if settings.aiter_source:
        checkout = root / Path(settings.aiter_source).expanduser()
        if origin and not package_in(checkout):  # it was not copied with the settings
            checkout = origin / Path(settings.aiter_source).expanduser()
        if not package_in(checkout):
            raise document.error("aiter_source", f"{checkout} has no aiter/ops/triton, so it is no checkout of aiter")
        settings.aiter_source = str(checkout)
    home = builtin_root() if settings.variants is defaults.variants else root
    return Workspace(root, file, _bound(settings, spec), _entries(settings, home, spec), spec, problem, notes)


def is_name(name: str) -> bool:
    return bool(name.strip()) and name.isprintable() and not re.search(r"^-|:", name)


def _another(folder: Path, spec: Spec) -> bool:
    """A folder that is not on this machine is taken for the one that `--problem` offers under the same name."""
    if folder.exists():
        return FolderSpec(folder).name != spec.name
    return not spec.folder or folder.name != spec.folder.name


def _bound(settings: Settings, spec: Spec) -> Settings:
    """With the absolute path of the problem's folder. Only the built-in problem has floors to measure."""
    if not spec.folder:
        return settings
    return replace(settings, problem=str(spec.folder), protocol=replace(settings.protocol, yardstick_samples=0))


def _nearest(start: Path) -> Path | None:
    for folder in (start, *start.parents):
        if (folder / FILE_NAME).is_file():
            return folder / FILE_NAME
        for other in sorted(folder.glob("[Hh]*.[Yy]*[Ll]")):
            if other.name.lower() in (FILE_NAME, "harness.yml"):
                return other
    return None


def _entries(settings: Settings, home: Path, spec: Spec) -> dict[str, VariantEntry]:
    entries = {}
    for name, given in settings.variants.items():
        entry = VariantEntry(given) if isinstance(given, str) else given
        path = home / Path(entry.path.replace("\\", "/")).expanduser()
        entries[name] = VariantEntry(str(path), entry.description, entry.target.lower() or spec.target)
    return entries


def _check_names(settings: Settings, document: TypedYaml) -> None:
    for name in settings.variants:
        if not is_name(name):
            raise document.error(f"variants.{name}", NAME_RULE)


def _check_thresholds(gate: GateSettings, spec: Spec, document: TypedYaml) -> None:
    def check(key: str, parse: Callable[[str], object], text: str) -> None:
        try:
            parse(text)
        except ValueError as error:
            raise document.error(f"gate.{key}", str(error)) from None

    check("threshold", parse_threshold, gate.threshold)
    check("imported_threshold", parse_threshold, gate.imported_threshold)
    for name, limit in asdict(gate.counts).items():
        if limit is not None:
            check(f"counts.{name}", parse_threshold, limit)
    for index, rule in enumerate(gate.thresholds):
        check(f"thresholds[{index}].threshold", parse_threshold, rule.threshold)
        if rule.shape:
            check(f"thresholds[{index}].shape", spec.parse_shape, rule.shape)
        elif not rule.variant:
            raise document.error(f"gate.thresholds[{index}]", "name a variant, a shape or both")
