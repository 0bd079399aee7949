"""The words for results, which are the same in verdicts, tables and exports."""

from collections.abc import Iterable, Sequence

from harness.analysis.stats.score import Standing, cases_of
from harness.model.records import ANSWERED, Fidelity, Result, Run, case_label

# The worst comes first.
VERDICTS = ("fail", "error", "timeout", "unsupported", "unverified", "unfinished", "pass")
_NEVER_RAN_CODES = ("not-run", "import-failed", "gfx950-rejects", "server-refuses")


def fidelity_words(fidelity: Fidelity, stand_in: bool) -> str:
    """Return a fidelity as it is shown, which says so if our stand-in did the GEMM."""
    if not stand_in:
        return fidelity
    return "emulated, stand-in" if fidelity == "emulated" else f"{fidelity}, stand-in time"


def passes_label(results: Sequence[Result], case_count: int) -> str:
    """Return how many cases a variant passed, as in "11/14", and how many edge cases' shapes it refused."""
    passed = sum(result.status == "pass" for result in results)
    refused = sum(result.code == "shape-refused" for result in results)
    label = f"{passed}/{case_count}"
    return f"{label}, {refused} refused" if refused else label


def ran_to_an_answer(result: Result) -> bool:
    """Return whether the variant gave an output, right or wrong. Only then has its fidelity been observed."""
    return result.status in (*ANSWERED, "fail") and result.code not in _NEVER_RAN_CODES


def fidelity_of(run: Run, standing: Standing) -> str:
    """Return a variant's fidelity as it is shown.

    A fidelity is observed while the code runs, so this is empty for code that never ran to an answer.
    """
    if run.protocol.mode == "inspect":
        return ""
    if standing.results:
        ran = any(ran_to_an_answer(result) for result in standing.results)
    else:
        ran = standing.status == "pass"
    return fidelity_words(standing.fidelity, standing.stand_in) if ran else ""


def verdict_of(run: Run, standing: Standing) -> str:
    """Return one of VERDICTS for a variant. A variant that an incomplete run left halfway has not passed."""
    if standing.status != "pass":
        return standing.status
    if not standing.score and 0 < len(standing.results) < len(cases_of(run, "test") + cases_of(run, "benchmark")):
        return "unfinished"
    return "pass"


def cases_label(results: Iterable[Result]) -> str:
    """Return the results' cases as a list in words, such as `test 8x64x64, 4x2880x512`."""
    labels = []
    for result in results:
        shape = case_label(result.case)
        labels.append(f"test {shape}" if result.set == "test" else shape)
    return ", ".join(labels)
