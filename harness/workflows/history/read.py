"""Choose the stored runs that a history or a table of versions is made from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from harness.analysis.history.versions import VersionTable
from harness.config.workspace import Workspace
from harness.errors import HarnessError, suggest
from harness.model.records import Mode, Run
from harness.store.catalog import each_run
from harness.workflows.history.stored import variant_names

Tell = Callable[[str], None]


@dataclass(frozen=True)
class HistoryFilter:
    variants: Sequence[str] = ()
    device: str = ""  # a part of the device's name, its architecture, or `cpu`
    mode: Mode | None = None

    def holds(self, run: Run | VersionTable) -> bool:
        names = f"{run.environment.device} {run.environment.arch or ''} {run.environment.backend or ''}"
        return self.device.lower() in names.lower() and self.mode in (None, run.protocol.mode)


def chosen_runs(workspace: Workspace, selection: HistoryFilter, tell: Tell) -> Iterator[Run]:
    """The runs of the filter's device and mode. Ends with an error if no run at all has one of its variants."""
    known: set[str] = set()
    for run in each_run(workspace.results, lambda problem: tell(f"skipped {problem}")):
        known.update(variant_names(run))
        if selection.holds(run) and workspace.chosen_problem in (None, run.problem):
            yield run
    for variant in selection.variants:
        if variant.lower() not in map(str.lower, known):
            raise HarnessError(f"No stored run holds the variant '{variant}'. {suggest(variant, sorted(known))}")
