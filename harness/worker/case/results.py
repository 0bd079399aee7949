"""Put together what was seen of a case, and of the variant's import, as one result."""

import math
from dataclasses import dataclass

from harness.model.diagnostics import Code
from harness.model.records import Case, CaseSet, Result, Status
from harness.model.statistics import summarise
from harness.portable import emulation, observe
from harness.worker.case.runner import CaseOutcome

FALLBACK = "FALLBACK: a build failed and the variant went on without it. What ran instead: {}"


@dataclass(frozen=True)
class Seen:
    """What the portable layer noticed since it was last asked."""

    observed: observe.Observed
    rejections: list[str]  # gfx950's compile errors

    @classmethod
    def take(cls) -> "Seen":
        return cls(observe.take(), emulation.take().errors)


@dataclass(frozen=True)
class ResultMaker:
    """Makes the results of one imported variant."""

    variant: str
    set: CaseSet
    on_import: Seen
    rejection_fails: bool  # whether a build that gfx950 rejects fails the case even if the variant gets by without it

    def suspects(self) -> list[str]:
        """Return what the stand-ins have noticed so far that would explain a wrong answer."""
        return _merged(self.on_import.observed.suspects, observe.current().suspects)

    def result(
        self, case: Case, status: Status, message: str, outcome: CaseOutcome, code: Code | None = None
    ) -> Result:
        """Return the case's result, and start observing afresh. What was observed may overrule the given status."""
        suspects = self.suspects()
        seen = Seen.take()
        on_import = self.on_import.observed
        in_case = seen.observed
        warnings = on_import.coded_warnings | in_case.coded_warnings | outcome.warnings

        rejections = _merged(self.on_import.rejections, seen.rejections, outcome.rejections)
        if rejections and status == "pass":
            instead = ", ".join(in_case.calls) or "plain torch code"
            warnings = {FALLBACK.format(instead): "fallback", **warnings}
            if self.rejection_fails:
                status = "fail"
                code = "gfx950-rejects"
                message = "\n".join(rejections)
        if code == "kernel-fault":
            message = "\n".join([message, *likely_causes(suspects, message)])
        if status != "pass":
            warnings = {text: its_code for text, its_code in warnings.items() if text not in message}
        if lacking := _merged(on_import.unsupported, in_case.unsupported):
            status = "unsupported"
            code = (on_import.codes | in_case.codes)[lacking[0]]
            message = f"cannot run here: {'; '.join(lacking)}"

        result = Result(
            variant=self.variant,
            set=self.set,
            case=case,
            params=outcome.params,
            fidelity=in_case.fidelity,
            stand_in=in_case.stand_in_gemm,
            calls=in_case.calls,
            status=status,
            official_status=status,
            message=message,
            code=code,
            kernels=outcome.kernels,
            launches=outcome.launches,
        )
        result.set_warnings(warnings)
        _add_errors_and_times(result, outcome)
        return result


def likely_causes(suspects: list[str], message: str) -> list[str]:
    """Return a sentence for each suspect that the message does not name yet."""
    return [f"Likely cause: {suspect}." for suspect in suspects if suspect not in message]


def _add_errors_and_times(result: Result, outcome: CaseOutcome) -> None:
    if invocation := outcome.invocation:
        result.not_finite = invocation.max_error == math.inf
        result.max_error = None if result.not_finite else invocation.max_error
        result.tolerance_used = invocation.tolerance_used
    if result.status == "pass" and outcome.rounds:
        result.rounds = outcome.rounds
        result.stats = summarise(outcome.rounds[0].samples)
        result.host_time = outcome.host_time


def _merged(*lists: list[str]) -> list[str]:
    """Return the items of all lists in order, each once."""
    return list(dict.fromkeys(item for items in lists for item in items))
