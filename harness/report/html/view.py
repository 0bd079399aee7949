"""The facts and labels of one run that several sections of the page need."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from harness.analysis.labels import cases_label, fidelity_of, verdict_of
from harness.analysis.stats.score import Standing, cases_of, ranked_time, standings
from harness.analysis.stats.yardsticks import yardsticks_of
from harness.analysis.winners import doubtful_variants
from harness.model.records import Case, Result, Run, Yardsticks
from harness.model.rules import SERVING
from harness.model.targets import ANY_TARGET, GFX950, MI355X, gpu_model
from harness.problem.spec import Spec
from harness.report import wording
from harness.store.aiter_tables import AiterTimes

# These marks are needed only where a run mixes fidelities. A stand-in always has its mark.
_FIDELITY_MARKS = {"native": "", "ported": "*", "emulated": "‡"}


@dataclass(frozen=True)
class View:
    run: Run
    spec: Spec
    colours: dict[str, str]
    number: int  # tells this run's files and anchors from those of the page's other runs
    aiter_times: AiterTimes = field(default_factory=dict)  # imported from aiter's tables

    @cached_property
    def standings(self) -> list[Standing]:
        return standings(self.run)

    @cached_property
    def standings_by_name(self) -> list[Standing]:
        return sorted(self.standings, key=lambda standing: standing.variant.casefold())

    @cached_property
    def timed(self) -> list[Standing]:
        """The variants with a time that may be ranked, on at least one shape."""
        return [standing for standing in self.standings if any(map(ranked_time, standing.results))]

    @cached_property
    def contenders(self) -> list[Standing]:
        """The timed variants that may be the best of a shape. A variant that fails anywhere may be fast by mistake."""
        doubtful = doubtful_variants(self.run)
        return [standing for standing in self.timed if standing.variant not in doubtful]

    @cached_property
    def cases(self) -> list[Case]:
        return cases_of(self.run, "benchmark")

    @cached_property
    def fidelities(self) -> list[str]:
        return sorted({self.fidelity(standing) for standing in self.standings} - {""})

    @cached_property
    def mixes_fidelities(self) -> bool:
        return len({standing.fidelity for standing in self.standings if self.fidelity(standing)}) > 1

    @property
    def on_cpu(self) -> bool:
        return not self.run.environment.platform.is_gpu

    @property
    def checks_first(self) -> bool:
        """Whether the verdicts lead the page, as they do for a run without GPU times."""
        has_times = bool(self.timed) or any(standing.score for standing in self.standings)
        return self.on_cpu or not has_times

    @property
    def only_compiled(self) -> bool:
        """Whether a pass says only that gfx950 accepts the code, and not that its result is right."""
        return self.run.protocol.mode == "inspect"

    def for_mi355x(self, standing: Standing) -> bool:
        """Return whether the variant can run on an MI355X. In a problem folder, `any` says nothing of the GPU."""
        targets = {variant.name: variant.target for variant in self.run.plan.variants} if self.run.plan else {}
        target = targets.get(standing.variant, GFX950)
        return target == GFX950 or (target == ANY_TARGET and not self.run.protocol.problem_sha256)

    @property
    def on_mi355x(self) -> bool:
        """Whether the device is an MI355X. The architecture cannot tell, as an MI350X is gfx950 at a lower clock."""
        return gpu_model(self.run.environment.device) is MI355X

    @property
    def is_serving(self) -> bool:
        """Whether the run is under the serving rules, so that no figure of the leaderboard compares with it."""
        return self.run.protocol.rules == SERVING

    @property
    def timing_words(self) -> str:
        """How the call that an estimate stands for would be timed."""
        return "under the serving rules" if self.is_serving else f"in {self.run.protocol.mode} mode"

    @property
    def setting(self) -> str:
        return f"{wording.device_label(self.run.environment)} · {wording.protocol_label(self.run.protocol)}"

    def published(self, case: Case) -> float | None:
        """Return the time that the task publishes for a case, if it has one under the run's rules."""
        if self.run.problem != self.spec.name or self.is_serving:
            return None
        return self.spec.published(case)

    def size(self, case: Case) -> Yardsticks:
        """Return a case's FLOPs and bytes. They come from the problem if an imported run lacks them."""
        stored = yardsticks_of(self.run, case)
        if (stored.flops or 0) > 0 and (stored.bytes or 0) > 0:
            return Yardsticks(case=case, flops=stored.flops, bytes=stored.bytes)
        if self.run.problem != self.spec.name:
            return Yardsticks(case=case)
        try:
            self.spec.validate(case)
            return Yardsticks(case=case, flops=self.spec.flops(case), bytes=self.spec.bytes(case))
        except ValueError:  # The problem has no such case, so its size is not known.
            return Yardsticks(case=case)

    def file(self, name: str) -> str:
        """Return the name of the PNG file of one of this run's charts."""
        return f"{name}-{self.number}.png" if self.number > 1 else f"{name}.png"

    def anchor(self, section: str) -> str:
        return f"{section}-{self.number}"

    def verdict(self, standing: Standing) -> str:
        return verdict_of(self.run, standing)

    def fidelity(self, standing: Standing) -> str:
        return fidelity_of(self.run, standing)

    def fastest(self, case: Case) -> tuple[float, Standing] | None:
        """Return the contenders' lowest time on a case and the variant that has it, or None if they have none."""
        timed = []
        for standing in self.contenders:
            if time := ranked_time(standing.result("benchmark", case)):
                timed.append((time, standing))
        return min(timed, key=lambda pair: pair[0], default=None)

    def mark(self, standing: Standing) -> str:
        """Return the signs of the variant's fidelity and of a stand-in, or "" if it needs none."""
        mark = ""
        if self.mixes_fidelities and self.fidelity(standing):
            mark = _FIDELITY_MARKS[standing.fidelity]
        if not standing.stand_in:
            return mark
        return mark + wording.STAND_IN_MARK if standing.fidelity == "emulated" else wording.STAND_IN_MARK

    def label(self, standing: Standing) -> str:
        """Return the variant's name for a chart, with the mark of its fidelity."""
        mark = self.mark(standing)
        return f"{standing.variant} {mark}" if mark else standing.variant

    def caption(self, shown: Iterable[Standing], more: str = "") -> str:
        """Return a caption that names the device, the protocol and the fidelity of these variants."""
        marks = {(self.mark(standing), self._meaning_of_mark(standing)) for standing in shown}
        explained = sorted(f"{mark}\u00a0{meaning}" for mark, meaning in marks if mark)
        prefix = "otherwise " if explained else ""
        explained += sorted(prefix + meaning for mark, meaning in marks if meaning and not mark)
        facts = self.setting
        if explained:
            facts += " · " + "; ".join(explained)
        return f"{facts}. {more}".strip()

    def _meaning_of_mark(self, standing: Standing) -> str:
        """Return the variant's fidelity. Code that gave no answer has none, but may have called a stand-in."""
        return self.fidelity(standing) or ("stand-in" if standing.stand_in else "")

    def where(self, results: Sequence[Result]) -> str:
        """Name the cases of these results, which are all of one variant."""
        first = results[0]
        standing = next(each for each in self.standings if each.variant == first.variant)
        if len(results) > 1 and len(results) == len(standing.results):
            return f"all {len(results)} cases"
        whole_set = [result for result in standing.results if result.set == first.set]
        if len(results) > 1 and list(results) == whole_set:
            return f"all {len(results)} {first.set} cases"
        return cases_label(results)

    def argument(self, variant: str) -> str:
        """Return the argument that names this variant on the command line: its path or its name."""
        if self.run.plan:
            for planned in self.run.plan.variants:
                if planned.name == variant and planned.by_path:
                    return planned.path
        return variant


def name_in_words(name: str, stand_in: bool) -> str:
    """Return a name for a sentence or a title, where no legend explains the mark of a stand-in."""
    return f"{name} (stand-in)" if stand_in else name


def instead_of_time(result: Result | None) -> str:
    """Say why a result has no time to rank."""
    if result is None:
        return "not run"
    if result.status != "pass":
        return result.status
    if result.fidelity == "emulated":
        return "emulated"
    return "not timed"
