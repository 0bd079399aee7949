"""Choose the cases that a command runs."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from harness.config.shapes.lists import MAX_SHAPES, TOO_MANY
from harness.config.shapes.sets import ShapeSet, distinct, joined_sweep, shapes_of_model, shapes_of_text
from harness.config.workspace import Workspace
from harness.errors import HarnessError, UsageError
from harness.model.records import LAYER, REPEAT, Case, CaseSet, Mode, Shape, shape_of
from harness.model.sweeps import Sweep
from harness.problem.spec import with_secret

Shapes = Sequence[str | ShapeSet]  # each is the text of one `--shape`, or shapes that have been read already


def select_cases(
    workspace: Workspace, mode: Mode, shapes: Shapes = (), secret_seed: int | None = None
) -> dict[CaseSet, list[Case]]:
    """Return the cases that a mode runs, by set.

    `shapes` come from the command line. They replace all configured cases, including the test stage of a ranked run.
    """
    configured = workspace.settings.cases
    main_set: CaseSet = "test" if mode == "test" else "benchmark"
    cases: dict[CaseSet, list[Case]] = {}
    if shapes:
        cases[main_set] = _cases_for_shapes(workspace, shapes, main_set)
    else:
        if mode in ("leaderboard", "serving", "inspect") and configured.test:
            cases["test"] = configured.test
        cases[main_set] = getattr(configured, main_set)
    if not cases[main_set]:
        where = workspace.file or workspace.spec.folder
        raise HarnessError(f"{where}: cases.{main_set} is empty. Add a case there, or pass --shape.")
    if secret_seed is None:
        secret_seed = workspace.settings.protocol.secret_seed
    return {name: [with_secret(case, secret_seed) for case in chosen] for name, chosen in cases.items()}


def read_shape(workspace: Workspace, text: str) -> ShapeSet:
    """Return the cases that the text of one `--shape` stands for."""
    try:
        return shapes_of_text(workspace.spec, text, Path(), workspace.root)
    except ValueError as error:
        raise HarnessError(f"--shape {text[:60]}: {error}.") from None


def read_model(workspace: Workspace, model: str, tp: int, tokens: str) -> ShapeSet:
    """Return the cases that `--model` stands for, with `--tp` and `--tokens`."""
    try:
        return shapes_of_model(workspace.spec, model, tp, tokens, Path(), workspace.root)
    except ValueError as error:
        raise HarnessError(f"--model {model[-60:]}: {error}.") from None


def sweep_of(workspace: Workspace, shapes: Shapes) -> Sweep | None:
    """Return the sweep that these shapes make, or without any shapes that of the configured benchmark."""
    if not shapes:
        return workspace.sweep
    sweep = joined_sweep([shape_set.sweep for shape_set in _read_all(workspace, shapes)])
    return Sweep(model=sweep.model, arguments=shape_arguments(shapes)) if sweep else None


def shape_arguments(shapes: Shapes) -> list[str]:
    """Return the options that choose these shapes on a command line."""
    words = []
    for item in shapes:
        words += ["--shape", item] if isinstance(item, str) else item.arguments
    return words


def widened(workspace: Workspace, cases: list[Case], edges: bool, seeds: int) -> list[Case]:
    """Return `cases`, then the problem's edge cases if `edges` is set, then all of them again on `seeds` new seeds."""
    if edges:
        edge_cases = workspace.spec.edges()
        if not edge_cases:
            raise UsageError(
                f"--edges has no edge cases for {workspace.spec.name}. Give small shapes with --shape instead."
            )
        known_shapes = {shape_of(case) for case in cases}
        cases = cases + [case for case in edge_cases if shape_of(case) not in known_shapes]
    seeded = [case for case in cases if isinstance(case.get("seed"), int)]
    if seeds and not seeded:
        raise UsageError(f"--seeds: the cases of {workspace.spec.name} have no seed.")

    # Runs tell cases of one shape apart by their repeat number, so each new case gets the next free number.
    last_repeat: Counter[Shape] = Counter()
    for case in cases:
        shape = _shape_without_repeat(case)
        last_repeat[shape] = max(last_repeat[shape], int(str(case.get(REPEAT, 1))))
    reseeded = []
    for secret in range(1, seeds + 1):
        for case in seeded:
            shape = _shape_without_repeat(case)
            last_repeat[shape] += 1
            reseeded.append({**with_secret(case, secret), REPEAT: last_repeat[shape]})
    return cases + reseeded


def optional_edge_cases(workspace: Workspace, cases: list[Case]) -> list[Case]:
    """Return the cases that a variant may refuse: the edge cases whose shapes the settings do not ask for."""
    configured = workspace.settings.cases
    required_shapes = {shape_of(case) for case in (*configured.test, *configured.benchmark)}
    optional_shapes = {shape_of(case) for case in workspace.spec.edges()} - required_shapes
    return [case for case in cases if _shape_without_repeat(case) in optional_shapes]


def _cases_for_shapes(workspace: Workspace, shapes: Shapes, case_set: CaseSet) -> list[Case]:
    """Return one case for each distinct shape. A configured shape keeps its seed, preferably the one in `case_set`."""
    configured = workspace.settings.cases
    preferred = configured.test if case_set == "test" else configured.benchmark
    known = {shape_of(case): case for case in (*configured.test, *configured.benchmark, *preferred)}
    asked = distinct([case for shape_set in _read_all(workspace, shapes) for case in shape_set.cases])
    if len(asked) > MAX_SHAPES:
        raise UsageError(f"These are {len(asked):,} shapes, and {TOO_MANY}.")
    chosen = []
    for case in asked:
        seeded = known.get(shape_of(case), workspace.spec.seeded(case))
        chosen.append({**seeded, LAYER: case[LAYER]} if LAYER in case else seeded)
    return chosen


def _read_all(workspace: Workspace, shapes: Shapes) -> list[ShapeSet]:
    return [read_shape(workspace, item) if isinstance(item, str) else item for item in shapes]


def _shape_without_repeat(case: Case) -> Shape:
    return tuple((key, value) for key, value in shape_of(case) if key != REPEAT)
