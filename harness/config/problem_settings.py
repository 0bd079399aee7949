"""Fit the settings to the problem. A problem folder's task.yml takes the place of the built-in values."""

import re
from dataclasses import astuple

from msgspec.structs import replace

from harness.config.settings import Cases, ModeSettings, ProtocolSettings, RulesChoice, Settings, VariantEntry, Work
from harness.config.typed_yaml import TypedYaml
from harness.model.records import Case, Value, shape_label, shape_of
from harness.model.rules import DEFAULT_RULES, RULES, SERVING, Rules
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


def check_against(spec: Spec, settings: Settings, defaults: Settings, document: TypedYaml) -> None:
    """Raise HarnessError, with the line in `document`, for a setting that does not suit the problem.

    This also changes two of its arguments. The cases in `settings` are put in the form in which runs store them, and
    a problem folder's `spec` gets the formulas under `work`.
    """
    for name in ("test", "benchmark"):
        cases = getattr(settings.cases, name)
        written_in_file = cases is not getattr(defaults.cases, name)
        if written_in_file:
            setattr(settings.cases, name, _checked_cases(spec, cases, f"cases.{name}", document))
    if not isinstance(spec, FolderSpec):
        if settings.work != Work(flops=None, bytes=None):
            raise document.error("work", "this is for a problem folder; the built-in problem counts its own")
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


def _checked_cases(spec: Spec, given: list[Case], key: str, document: TypedYaml) -> list[Case]:
    """Return the cases that stand under `key`, validated and with their seeds and repeat numbers."""
    cases: list[Case] = []
    for index, written in enumerate(given):
        try:
            case = checked_case(written) if spec.folder else _built_in_case(written, cases)
            case = spec.seeded(case)
            spec.validate(case)
            seed = case.get("seed", 0)
            if type(seed) is not int or not 0 <= seed < SEED_LIMIT:
                raise ValueError(f"seed must be a whole number from 0 to {SEED_LIMIT - 1}, not {seed!r}")
        except ValueError as error:
            raise document.error(f"{key}[{index}]", str(error)) from None
        cases.append(case)
    return number_repeats(cases)


def _built_in_case(written: Case, earlier: list[Case]) -> Case:
    """Return a case of the built-in problem with lower-case keys. Raise ValueError if a key or the shape repeats."""
    case: Case = {name.lower(): _number_if_quoted(value) for name, value in written.items()}
    if len(case) < len(written):
        raise ValueError("a key stands twice; keep one")
    if shape_of(case) in map(shape_of, earlier):
        raise ValueError(f"{shape_label(case)} stands twice; cases are told apart by shape, not by seed")
    return case


def _number_if_quoted(value: Value) -> Value:
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,18}", value):  # 18 digits always fit in 64 bits.
        return int(value)
    return value
