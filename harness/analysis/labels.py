"""What results are called, the same in verdicts, tables and exports."""

from collections.abc import Iterable

from harness.analysis.stats.score import Standing, cases_of
from harness.model.records import ANSWERED, Fidelity, Result, Run, shape_label

# The worst first. Only a run that an earlier release stored has "fallback", which is now "unverified".
VERDICTS = ("fail", "error", "timeout", "unsupported", "unverified", "unfinished", "fallback", "pass")
_FALLBACK = ("fallback", "gfx950-rejects")
_NEVER_RAN = ("not-run", "import-failed", "gfx950-rejects", "server-refuses")


def fidelity_words(fidelity: Fidelity, stand_in: bool) -> str:
    return "ported, stand-in time" if fidelity == "ported" and stand_in else fidelity


def fidelity_of(run: Run, standing: Standing) -> str:
    """Empty for code that never ran to an answer, as a fidelity is observed."""
    answered = [row for row in standing.results if row.status in (*ANSWERED, "fail") and row.code not in _NEVER_RAN]
    ran = run.protocol.mode != "inspect" and (answered if standing.results else standing.status == "pass")
    return fidelity_words(standing.fidelity, standing.stand_in) if ran else ""


def fell_back(result: Result) -> bool:
    """Whether it passed only because the variant caught the failure of its own kernel, and ran something else."""
    return result.status == "pass" and any(code in _FALLBACK for code in result.warning_codes)


def verdict_of(run: Run, standing: Standing) -> str:
    """One of VERDICTS. A variant that an incomplete run left halfway has not passed."""
    if standing.status != "pass":
        return standing.status
    if not standing.score and 0 < len(standing.results) < len(cases_of(run, "test") + cases_of(run, "benchmark")):
        return "unfinished"
    return "fallback" if any(map(fell_back, standing.results)) else "pass"


def cases_label(results: Iterable[Result]) -> str:
    return ", ".join(("test " if result.set == "test" else "") + shape_label(result.case) for result in results)
