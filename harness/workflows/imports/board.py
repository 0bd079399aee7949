"""The leaderboard that a report should come from: the built-in one, or that of a problem folder."""

import re
from collections import Counter
from dataclasses import dataclass

from harness.config.workspace import FILE_NAME, Workspace, open_workspace
from harness.model.records import Case, CaseSet, Environment, Ranking, Shape, shape_of, value_label
from harness.model.rules import DEFAULT_RULES, RulesName
from harness.model.targets import MI355X
from harness.paths import builtin_root
from harness.popcorn.report import Entry, PopcornReport
from harness.problem.folder.cases import arguments, parse_value
from harness.problem.folder.family import find_family
from harness.problem.folder.spec import FolderSpec
from harness.problem.spec import Spec

MAX_QUOTED_LENGTH = 60  # of a name that is taken from a report


@dataclass(frozen=True)
class Leaderboard:
    """A problem with the cases, the ranking and the rules that the server uses for it."""

    spec: Spec
    cases: dict[CaseSet, list[Case]]
    ranking_by: Ranking = "geom"
    rules: RulesName = DEFAULT_RULES

    @classmethod
    def of(cls, workspace: Workspace) -> "Leaderboard":
        """Return the board of the workspace's problem. Cases in the settings are ignored, as the server has its own."""
        spec = workspace.spec
        if not isinstance(spec, FolderSpec):
            cases = open_workspace(builtin_root() / FILE_NAME).settings.cases
            return cls(spec, {"test": cases.test, "benchmark": cases.benchmark})
        task = spec.task
        family = find_family(task)
        return cls(
            spec=spec,
            cases={"test": task.tests, "benchmark": task.benchmarks},
            ranking_by=task.document.ranking_by,
            rules=family.rules if family else DEFAULT_RULES,
        )

    def restore_cases(self, entries: list[Entry], case_set: CaseSet) -> None:
        """Replace each entry's case with that case as the problem folder has it, but keep the entry's seed.

        A report has every value as text, and does not number repeated shapes. Repeats are told apart by their seeds,
        or else by their order.
        """
        if not self.spec.folder:
            return
        cases_by_shape: dict[Shape, list[Case]] = {}
        for case in self.cases[case_set]:
            cases_by_shape.setdefault(_shape_as_text(case), []).append(case)

        times_seen: Counter[Shape] = Counter()
        for entry in entries:
            shape = _shape_as_text(entry.case)
            known = cases_by_shape.get(shape)
            if not known:
                continue
            same_seed = [case for case in known if case.get("seed") == entry.case.get("seed")]
            next_in_order = known[min(times_seen[shape], len(known) - 1)]
            restored = dict(same_seed[0] if len(same_seed) == 1 else next_in_order)
            if "seed" in entry.case:
                restored["seed"] = entry.case["seed"]
            entry.case = restored
            times_seen[shape] += 1

    def expected_cases(self, entries: list[Entry], case_set: CaseSet) -> list[Case]:
        """Return the cases of a whole report. If only the last benchmark is ranked, the server may run no other."""
        cases = self.cases[case_set]
        if self.ranking_by == "last" and case_set == "benchmark":
            last = cases[-1:]
            if [shape_of(entry.case) for entry in entries] == [shape_of(case) for case in last]:
                return last
        return cases

    def environment(self, report: PopcornReport) -> Environment:
        """Return the device and the software that a report tells of."""
        rocm = re.search(r"\+rocm([0-9.]+)", report.torch or "")
        if report.local:
            environment = Environment(device=f"{report.gpu} on Modal", backend="cuda")
        elif self.spec.folder and "mi355x" not in (report.gpu or "").lower():
            gpu = report.gpu[:MAX_QUOTED_LENGTH] if report.gpu else "a GPU"
            environment = Environment(device=f"{gpu} of the leaderboard")
            if report.torch:
                environment.backend = "rocm" if rocm else "cuda"
        else:
            environment = Environment(device=MI355X.name, backend="rocm", arch=MI355X.arch, units=MI355X.units)
        environment.torch = report.torch
        environment.runtime = rocm[1] if rocm else None
        return environment


def _shape_as_text(case: Case) -> Shape:
    """Return a shape that is equal for a case of the problem and for that case as a report prints it."""
    as_text: Case = {}
    for key, value in arguments(case).items():
        parsed = parse_value(value_label(value))
        as_text[key.lower()] = value_label(parsed)
    return shape_of(as_text)
