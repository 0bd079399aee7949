"""Fit the settings to the problem. A problem folder's task.yml takes the place of the built-in values."""

import re
from dataclasses import astuple
from pathlib import Path

from msgspec.structs import replace

from harness.config.settings import Cases, ModeSettings, ProtocolSettings, RulesChoice, Settings, VariantEntry, Work
from harness.config.shapes.lists import MAX_SHAPES, TOO_MANY
from harness.config.shapes.sets import distinct, joined_sweep
from harness.config.shapes.written import combinations, shapes_of_entry
from harness.config.typed_yaml import TypedYaml
from harness.model.records import Case, Shape, Value, shape_label, shape_of
from harness.model.rules import DEFAULT_RULES, RULES, SERVING, Rules
from harness.model.sweeps import Sweep
from harness.problem.folder.cases import checked_case, number_repeats
from harness.problem.folder.family import find_family
from harness.problem.folder.formula import evaluate
from harness.problem.folder.spec import FolderSpec
from harness.problem.spec import BUILT_IN, SEED_LIMIT, Spec

TEMPLATE = "template"  # the name under which a problem folder's starting file is registered as a variant


def defaults_for(spec: Spec, built_in: Settings, rules: RulesChoice = "auto") -> Settings:
    """Return the settings that apply to this problem and these rules where harness.yaml says nothing."""
    if rules == "auto":
        family = find_family(spec.task) if isinstance(spec, FolderSpec) else None
        rules = family.rules if family else DEFAULT_RULES
    if rules not in (DEFAULT_RULES, SERVING):  # Serving has a stopping rule that no setting changes.
        built_in = replace(built_in, protocol=_with_stopping_rule(built_in.protocol, RULES[rules]))
    if not isinstance(spec, FolderSpec):
        return built_in

    task = spec.task
    variants: dict[str, VariantEntry | str] = {}
    if spec.name == BUILT_IN.name:
        variants = built_in.variants
    elif task.template:
        variants = {TEMPLATE: str(task.template)}
    return replace(
        built_in,
        variants=variants,
        cases=Cases(task.tests, task.benchmarks),
        protocol=replace(built_in.protocol, ranking_by=task.document.ranking_by),
        timeouts=replace(
            built_in.timeouts,
            test=task.document.test_timeout,
            benchmark=task.document.benchmark_timeout,
            leaderboard=task.document.ranked_timeout,
        ),
    )


def _with_stopping_rule(protocol: ProtocolSettings, rules: Rules) -> ProtocolSettings:
    return replace(
        protocol,
        min_samples=rules.min_samples,
        relative_error=rules.relative_error,
        leaderboard=ModeSettings(*astuple(rules.leaderboard)),
        benchmark=ModeSettings(*astuple(rules.benchmark)),
    )


def for_another_problem(settings: Settings, defaults: Settings, built_in: Settings, keep_variants: bool) -> Settings:
    """Return the part of `settings` that still applies when they were written for a different problem.

    The rest comes from `defaults`, which are the new problem's. So does any part of the stopping rule in which the file
    only repeats the built-in value.
    """
    stopping = {
        key: getattr(defaults.protocol, key)
        for key in ("min_samples", "relative_error", "leaderboard", "benchmark")
        if getattr(settings.protocol, key) == getattr(built_in.protocol, key)
    }
    return replace(
        settings,
        variants=settings.variants if keep_variants else defaults.variants,
        cases=defaults.cases,
        tolerance=defaults.tolerance,
        work=defaults.work,
        protocol=replace(settings.protocol, ranking_by=defaults.protocol.ranking_by, **stopping),
        timeouts=replace(defaults.timeouts, compile=settings.timeouts.compile),
        gate=replace(settings.gate, thresholds=[]),
    )


def settle_cases(spec: Spec, settings: Settings, defaults: Settings, document: TypedYaml, folder: Path) -> Sweep | None:
    """Put the cases in `settings` in the form in which runs store them, and return the benchmark's sweep if it is one.

    Paths start in `folder`. A case that does not suit the problem raises HarnessError, with its line in `document`.
    """
    cases = settings.cases
    sweep = None
    if cases.test is not defaults.cases.test:
        cases.test, _ = _checked_cases(spec, cases.test, "cases.test", document, folder)
    if cases.benchmark is not defaults.cases.benchmark:
        cases.benchmark, sweep = _checked_cases(spec, cases.benchmark, "cases.benchmark", document, folder)
    return sweep


def check_against(spec: Spec, settings: Settings, defaults: Settings, document: TypedYaml) -> None:
    """Raise HarnessError, with the line in `document`, for a setting that does not suit the problem.

    A problem folder's `spec` also gets the formulas under `work`.
    """
    if not isinstance(spec, FolderSpec):
        if settings.work != Work(flops=None, bytes=None):
            raise document.error(
                "work", "this key is only for a problem folder; the built-in problem counts its own FLOPs and bytes"
            )
        return
    if settings.tolerance != defaults.tolerance:
        raise document.error("tolerance", f"{spec.name} has its own check, which this would not change. Remove it")
    for kind in ("flops", "bytes"):
        formula = getattr(settings.work, kind)
        spec.formulas[kind] = formula
        if not formula:
            continue
        for case in settings.cases.benchmark:
            try:
                evaluate(formula, case)
            except ValueError as error:
                raise document.error(f"work.{kind}", str(error)) from None


def _checked_cases(
    spec: Spec, given: list[Case], key: str, document: TypedYaml, folder: Path
) -> tuple[list[Case], Sweep | None]:
    """Return the cases that stand under `key`, validated and with their seeds and repeat numbers, and their sweep."""
    spelt_out: list[Case] = []
    spelt_out_shapes: set[Shape] = set()
    in_order: list[Case] = []
    sweep = None
    for index, written in enumerate(given):
        try:
            if shape_set := shapes_of_entry(spec, written, folder):
                cases, its_sweep = [spec.seeded(case) for case in shape_set.cases], shape_set.sweep
            else:
                entries, its_sweep = combinations(spec, written)
                cases = [_checked_case(spec, entry, spelt_out_shapes) for entry in entries]
                spelt_out += cases
            sweep = joined_sweep([sweep, its_sweep])
            in_order += cases
            if len(in_order) > MAX_SHAPES:
                raise ValueError(TOO_MANY)
        except ValueError as error:
            raise document.error(f"{key}[{index}]", str(error)) from None
    if spec.folder:
        return number_repeats(in_order), sweep
    # A file or a model may share a shape with another entry. That shape runs once, with the seed that was written.
    seeds = {shape_of(case): case["seed"] for case in spelt_out}
    return [{**case, "seed": seeds.get(shape_of(case), case["seed"])} for case in distinct(in_order)], sweep


def _checked_case(spec: Spec, written: Case, earlier: set[Shape]) -> Case:
    """Return a case with its seed, and add its shape to `earlier`. Raise ValueError if it does not suit the problem."""
    case = checked_case(written) if spec.folder else _built_in_case(written, earlier)
    case = spec.seeded(case)
    spec.validate(case)
    seed = case.get("seed", 0)
    if type(seed) is not int or not 0 <= seed < SEED_LIMIT:
        raise ValueError(f"seed must be a whole number from 0 to {SEED_LIMIT - 1}, not {seed!r}")
    earlier.add(shape_of(case))
    return case


def _built_in_case(written: Case, earlier: set[Shape]) -> Case:
    """Return a case of the built-in problem with lower-case keys. Raise ValueError if a key or the shape repeats."""
    case: Case = {name.lower(): _number_if_quoted(value) for name, value in written.items()}
    if len(case) < len(written):
        raise ValueError("a key appears twice; keep one")
    if shape_of(case) in earlier:
        raise ValueError(f"{shape_label(case)} appears twice; two cases must differ in shape, not only in seed")
    return case


def _number_if_quoted(value: Value) -> Value:
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,18}", value):  # 18 digits always fit in 64 bits.
        return int(value)
    return value
