"""Find and check the settings, and the folders that belong to them."""

import dataclasses
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from msgspec.structs import asdict, replace

from harness.config.aiter import find_checkout, home as aiter_home, package_in
from harness.config.problem_settings import check_against, defaults_for, for_another_problem, settle_cases
from harness.config.settings import GateSettings, RulesChoice, Settings, VariantEntry
from harness.config.thresholds import parse_threshold, shapes_of_rule
from harness.config.typed_yaml import TypedYaml
from harness.model.rules import SERVING
from harness.model.sweeps import Sweep
from harness.paths import builtin_root
from harness.problem.folder.spec import FolderSpec
from harness.problem.spec import BUILT_IN, Spec

FILE_NAME = "harness.yaml"
NAME_RULE = "a name must be printable text without a colon or a leading dash"


@dataclass(frozen=True)
class Workspace:
    """The checked settings, with the problem that they are for and the folders that a command writes to."""

    root: Path
    file: Path | None  # None where the built-in settings apply
    settings: Settings
    variants: dict[str, VariantEntry]  # with absolute paths
    spec: Spec = BUILT_IN
    problem: Path | None = None  # the folder given with --problem
    notes: list[str] = field(default_factory=list)  # what to tell the user about how the settings were read
    sweep: Sweep | None = None  # only if the benchmark cases come from a list, a file or a model

    @property
    def chosen_problem(self) -> str | None:
        """The problem whose runs a summary shows. If no problem was named, this is None and all runs are shown."""
        return self.spec.name if self.spec.folder else None

    @property
    def problem_files(self) -> list[str]:
        """The files of a problem folder, which belong to no variant."""
        if not isinstance(self.spec, FolderSpec):
            return []
        return [str(path.resolve()) for path in self.spec.task.paths]

    @property
    def import_paths(self) -> list[str]:
        """The folders that come first on a variant's import path."""
        return [str(self.root / folder) for folder in self.settings.gate.import_paths]

    def import_paths_for(self, variant_file: Path) -> list[str]:
        """Return the import paths of the workspace that a file belongs to, which may be another checkout."""
        if any(Path(entry.path) == variant_file for entry in self.variants.values()):
            return self.import_paths
        for folder in variant_file.resolve().parents:
            if folder == self.root.resolve():
                return self.import_paths
            if settings_file := _settings_file_in(folder):
                return open_workspace(settings_file).import_paths
            if (folder / ".git").exists():
                break
        # With our folders, a file from another copy of the project would run our package, and pass for it.
        return []

    @property
    def library_paths(self) -> list[str]:
        """The local paths of what a submission also finds on the leaderboard: the problem's files and aiter."""
        paths = [*self.problem_files, str(aiter_home())]
        checkout = find_checkout(self.settings.aiter_source)
        if checkout:
            paths.append(str(checkout.package))
            paths += [str(checkout.root / name) for name in ("hsa", "csrc", "3rdparty")]
        return paths

    def under(self, rules: RulesChoice) -> "Workspace":
        """Return a copy in which samples are taken by these rules."""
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
        """Return a copy with the number of rounds from `--rounds`. None keeps the number in the settings."""
        protocol = replace(self.settings.protocol, rounds=rounds or self.settings.protocol.rounds)
        return dataclasses.replace(self, settings=replace(self.settings, protocol=protocol))

    def estimating(self, asked: bool) -> "Workspace":
        """Return a copy that always estimates MI355X times if `--estimate` asked for that, or else this workspace."""
        if not asked:
            return self
        return dataclasses.replace(self, settings=replace(self.settings, estimates="always"))


def open_workspace(config: Path | None = None, problem: Path | None = None, origin: Path | None = None) -> Workspace:
    """Return the workspace of the file `config`, or else of the nearest harness.yaml upward, or else the built-in one.

    `problem` overrides the problem that the file names. If `config` is a copy, `origin` is the folder it came from.
    """
    built_in = TypedYaml(builtin_root() / FILE_NAME).read(Settings)
    file = config or _nearest_settings_file(Path.cwd())
    if file is None:
        spec = FolderSpec(problem) if problem else BUILT_IN
        settings = _with_problem_folder(defaults_for(spec, built_in), spec)
        variants = _variant_entries(settings, builtin_root(), spec)
        return Workspace(Path.cwd(), None, settings, variants, spec, problem)

    document = TypedYaml(file)
    root = file.absolute().parent.resolve()
    written_problem = document.peek("problem")
    problem_in_file = _written_path(written_problem, origin or root) if written_problem else None
    folder = problem or problem_in_file
    spec = FolderSpec(folder) if folder else BUILT_IN

    # The defaults depend on the rules that the file chooses, so the file is read twice.
    rules = document.read(Settings, built_in).protocol.rules
    defaults = defaults_for(spec, built_in, rules)
    settings = document.read(Settings, defaults)

    if settings.protocol.rules == SERVING or settings.protocol.mode == SERVING:  # Each implies the other.
        settings.protocol = replace(settings.protocol, rules=SERVING, mode=SERVING)

    notes = []
    if problem and _is_for_another_problem(problem_in_file, settings, defaults, spec):
        keep_variants = not problem_in_file and spec.name == BUILT_IN.name
        settings = for_another_problem(settings, defaults, built_in, keep_variants)
        left_out = "cases" if keep_variants else "cases and variants"
        notes.append(f"{file.name} is for another problem, so its {left_out} are left out.")

    _check_names(settings, document)
    sweep = settle_cases(spec, settings, defaults, document, root)
    check_against(spec, settings, defaults, document)
    _check_thresholds(settings.gate, spec, document)
    if settings.aiter_source:
        settings.aiter_source = str(_aiter_checkout(settings.aiter_source, root, origin, document))
    variants_folder = builtin_root() if settings.variants is defaults.variants else root
    variants = _variant_entries(settings, variants_folder, spec)
    return Workspace(root, file, _with_problem_folder(settings, spec), variants, spec, problem, notes, sweep)


def is_name(name: str) -> bool:
    """Return whether the text may name a variant or a version, by NAME_RULE."""
    return bool(name.strip()) and name.isprintable() and not re.search(r"^-|:", name)


def _is_for_another_problem(problem_in_file: Path | None, settings: Settings, defaults: Settings, spec: Spec) -> bool:
    """Return whether the settings file was written for a problem other than `spec`, which `--problem` chose."""
    if problem_in_file is None:
        # The cases in such a file are the built-in problem's. A file without cases suits any problem.
        return settings.cases != defaults.cases
    if problem_in_file.exists():
        return FolderSpec(problem_in_file).name != spec.name
    # A folder that is not on this machine counts as the chosen one if the two have the same name.
    return not spec.folder or problem_in_file.name != spec.folder.name


def _aiter_checkout(aiter_source: str, root: Path, origin: Path | None, document: TypedYaml) -> Path:
    """Return the folder that the setting `aiter_source` names, or raise HarnessError if it is no checkout of aiter."""
    checkout = root / Path(aiter_source).expanduser()
    if origin and not package_in(checkout):  # The checkout was not copied with the settings.
        checkout = origin / Path(aiter_source).expanduser()
    if not package_in(checkout):
        raise document.error("aiter_source", f"{checkout} has no aiter/ops/triton, so it is not a checkout of aiter")
    return checkout


def _written_path(text: str, folder: Path) -> Path:
    """Return a path from the settings, which may have backslashes or a `~`, taken relative to `folder`."""
    return folder / Path(text.replace("\\", "/")).expanduser()


def _with_problem_folder(settings: Settings, spec: Spec) -> Settings:
    """Return the settings with the absolute path of the problem's folder, if it has one.

    A problem folder also gets no yardstick samples, because only the built-in problem has floors to measure.
    """
    if not spec.folder:
        return settings
    return replace(settings, problem=str(spec.folder), protocol=replace(settings.protocol, yardstick_samples=0))


def _nearest_settings_file(start: Path) -> Path | None:
    """Return the harness.yaml in `start` or the nearest folder above it."""
    for folder in (start, *start.parents):
        if settings_file := _settings_file_in(folder):
            return settings_file
    return None


def _settings_file_in(folder: Path) -> Path | None:
    """Return the folder's harness.yaml. Any letter case and `.yml` count too."""
    if (folder / FILE_NAME).is_file():
        return folder / FILE_NAME
    for other in sorted(folder.glob("[Hh]*.[Yy]*[Ll]")):
        if other.name.lower() in (FILE_NAME, "harness.yml"):
            return other
    return None


def _variant_entries(settings: Settings, folder: Path, spec: Spec) -> dict[str, VariantEntry]:
    """Return the registered variants, each with its target and with its path taken relative to `folder`."""
    entries = {}
    for name, given in settings.variants.items():
        entry = VariantEntry(given) if isinstance(given, str) else given
        path = _written_path(entry.path, folder)
        entries[name] = VariantEntry(str(path), entry.description, entry.target.lower() or spec.target)
    return entries


def _check_names(settings: Settings, document: TypedYaml) -> None:
    for name in settings.variants:
        if not is_name(name):
            raise document.error(f"variants.{name}", NAME_RULE)


def _check_thresholds(gate: GateSettings, spec: Spec, document: TypedYaml) -> None:
    """Raise HarnessError, with its line, for the first threshold or shape under `gate` that cannot be parsed."""

    def check(key: str, parse: Callable[[str], object], text: str) -> None:
        try:
            parse(text)
        except ValueError as error:
            raise document.error(f"gate.{key}", str(error)) from None

    check("threshold", parse_threshold, gate.threshold)
    check("imported_threshold", parse_threshold, gate.imported_threshold)
    for name, limit in asdict(gate.counts).items():
        if isinstance(limit, str):
            check(f"counts.{name}", parse_threshold, limit)
    for index, rule in enumerate(gate.thresholds):
        check(f"thresholds[{index}].threshold", parse_threshold, rule.threshold)
        if rule.shape:
            check(f"thresholds[{index}].shape", partial(shapes_of_rule, spec), rule.shape)
        elif not rule.variant:
            raise document.error(f"gate.thresholds[{index}]", "name a variant, a shape or both")
