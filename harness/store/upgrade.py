"""Bring a run that any earlier release stored up to today's records. Nothing else in the harness knows of old runs.

Every step leaves a finished run of today as it is. The file on disk does not change.
"""

from itertools import pairwise

from harness.model.diagnostics import SEVERITIES, Code, names_import_error
from harness.model.early_stops import warn_of_early_stops
from harness.model.records import Options, Plan, Protocol, Result, Run

# Before there were codes, these messages were told apart by their first words.
_CODE_BY_FIRST_WORDS: dict[str, Code] = {
    "FALLBACK": "fallback",
    "gfx950 not checked": "gfx950-not-checked",
    "import failed": "import-failed",
    "on import": "import-failed",
    "it is written for": "wrong-target",
}
_FEW_SAMPLES_IN_SOME_ROUND = "fewer than 10 samples, so the error is itself unsure"


def upgrade(run: Run) -> Run:
    """Change the run in place, and return it."""
    run.warning_codes = _codes(run.warnings, run.warning_codes)
    for result in (*run.results, *run.controls, *run.official):
        _add_codes(result)
    for result in run.results:
        _apply_severities(result)
        _name_early_rounds(result, run.protocol)
    if run.plan and not run.plan.options and run.origin == "measured":  # the fields below were added together
        _add_options(run, run.plan)
        _mark_import_errors(run)
    return run


def may_lose_its_pass(warnings: list[str], warning_codes: list[str]) -> bool:
    """Whether `upgrade` has to look at a passing result with these warnings."""
    return any(SEVERITIES.get(code, "note") != "note" for code in _codes(warnings, warning_codes))


def _add_codes(result: Result) -> None:
    result.warning_codes = _codes(result.warnings, result.warning_codes)
    if result.status != "pass" and not result.code:
        result.code = _code_by_text(result.message)


def _codes(warnings: list[str], stored: list[str]) -> list[str]:
    """Return a code for each warning: the stored one, or else one that its text suggests."""
    return [*stored[: len(warnings)], *map(_code_by_text, warnings[len(stored) :])]


def _code_by_text(text: str) -> Code:
    if " loads outside " in text:
        return "load-outside"
    for first_words, code in _CODE_BY_FIRST_WORDS.items():
        if text.startswith(first_words):
            return code
    return "other"


def _apply_severities(result: Result) -> None:
    """Take the pass away if a warning would do so today. A pass used to be stored beside any warning."""
    if result.status != "pass":
        return
    # This warning also went to files that the server would never see, so it does not show that one would be refused.
    result.warning_codes = ["server-rule" if code == "server-refuses" else code for code in result.warning_codes]
    result.apply_severities()


def _name_early_rounds(result: Result, protocol: Protocol) -> None:
    """Replace the warning that named no round, and that also went to rounds which the leaderboard's rule had ended."""
    can_tell_why = protocol.limits is not None and any(taken.samples for taken in result.rounds)
    if can_tell_why and _FEW_SAMPLES_IN_SOME_ROUND in result.warnings:
        result.warn(_FEW_SAMPLES_IN_SOME_ROUND, "few-samples")  # It may have been stored without its code.
        warn_of_early_stops(result, protocol)


def _add_options(run: Run, plan: Plan) -> None:
    """Fill in the plan's options, which used to stand only in the command."""
    value_after = dict(pairwise(run.command))
    seeds = value_after.get("--seeds", "")
    plan.options = Options(
        problem=value_after.get("--problem"),
        edges="--edges" in run.command,
        seeds=int(seeds) if seeds.isdecimal() else 0,
        rounds=run.protocol.rounds if "--rounds" in run.command else None,
        official="--official" in run.command,
        executor="slurm" if value_after.get("--executor") == "slurm" else "local",
    )
    for variant in plan.variants:
        variant.by_path = variant.path in run.command


def _mark_import_errors(run: Run) -> None:
    """Set `import_error`, which used to show only in the message."""
    for result in run.results:
        if result.status == "error":
            result.import_error = names_import_error(result.message)
