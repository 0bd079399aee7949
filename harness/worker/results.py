"""Put together what was seen of a case, and of the variant's import, as one result."""

import math
from dataclasses import dataclass

from harness.model.diagnostics import Code
from harness.model.records import Case, CaseSet, Result, Status
from harness.model.statistics import summarise
from harness.portable import emulation, observe
from harness.worker.case_runner import CaseOutcome


@dataclass(frozen=True)
class Seen:
    """What the portable layer noticed since it was last asked."""

    observed: observe.Observed
    rejections: list[str]

    @classmethod
    def take(cls) -> "Seen":
        return cls(observe.take(), emulation.take().errors)


@dataclass(frozen=True)
class ResultMaker:
    variant: str
    set: CaseSet
    on_import: Seen
    strict: bool  # whether a build that gfx950 rejects fails the case even if the variant gets by without it

    def suspects(self) -> list[str]:
        """What a stand-in has noticed so far that would explain a wrong answer."""
        return _once(self.on_import.observed.suspects, observe.current().suspects)

    def result(
        self, case: Case, status: Status, message: str, outcome: CaseOutcome, code: Code | None = None
    ) -> Result:
        suspects = self.suspects()
        seen, earlier = Seen.take(), self.on_import
        now = seen.observed
        warnings = earlier.observed.coded_warnings | now.coded_warnings | outcome.warnings
        rejections = _once(earlier.rejections, seen.rejections, outcome.rejections)
        if rejections and status == "pass":
            instead = ", ".join(now.calls) or "plain torch code"
            fallback = f"FALLBACK: a build failed and the variant went on without it. What ran instead: {instead}"
            warnings = {fallback: "fallback", **warnings}
            if self.strict:
                status, code, message = "fail", "gfx950-rejects", "\n".join(rejections)
        if code == "kernel-fault":
            message = "\n".join([message, *likely_causes(suspects, message)])
        if status != "pass":
            warnings = {text: its for text, its in warnings.items() if text not in message}
        if lacking := _once(earlier.observed.unsupported, now.unsupported):
            status, message = "unsupported", f"cannot run here: {'; '.join(lacking)}"
            code = (earlier.observed.codes | now.codes)[lacking[0]]
        rounds = outcome.rounds if status == "pass" else []
        max_error = outcome.invocation.max_error if outcome.invocation else None
        return Result(
            variant=self.variant,
            set=self.set,
            case=case,
            fidelity=now.fidelity,
            stand_in=now.stand_in_gemm,
            calls=now.calls,
            status=status,
            official_status=status,
            message=message,
            code=code,
            warnings=list(warnings),
            warning_codes=list(warnings.values()),
            max_error=None if max_error == math.inf else max_error,
            not_finite=max_error == math.inf,
            tolerance_used=outcome.invocation.tolerance_used if outcome.invocation else None,
            stats=summarise(rounds[0].samples) if rounds else None,
            host_time=outcome.host_time if rounds else None,
            rounds=rounds,
            kernels=outcome.kernels,
            launches=outcome.launches,
        )


def likely_causes(suspects: list[str], message: str) -> list[str]:
    return [f"Likely cause: {suspect}." for suspect in suspects if suspect not in message]


def _once(*lists: list[str]) -> list[str]:
    return list(dict.fromkeys(item for items in lists for item in items))
