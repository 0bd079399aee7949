"""Choose the stored runs that a history or a table of versions is made from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from harness.analysis.history.versions import VersionTable
from harness.config.workspace import Workspace
from harness.errors import HarnessError, suggest
from harness.model.records import Mode, Run
from harness.store.catalog import each_run
from harness.workflows.history.stored import variant_names

Tell = Callable[[str], None]  # shows a remark to the user


@dataclass(frozen=True)
class HistoryFilter:
    """The variants, device and mode that the user asked for. An empty value stands for all."""

    variants: Sequence[str] = ()
    device: str = ""  # a part of the device's name, its architecture, or `cpu`
    mode: Mode | None = None

    def matches(self, run: Run | VersionTable) -> bool:
        """Return whether a run or a table has the filter's device and mode."""
        device_names = f"{run.environment.device} {run.environment.arch or ''} {run.environment.backend or ''}"
        return self.device.lower() in device_names.lower() and self.mode in (None, run.protocol.mode)


def matching_runs(workspace: Workspace, selection: HistoryFilter, tell: Tell) -> Iterator[Run]:
    """Yield the stored runs of the filter's device and mode. Then raise if no run at all has one of its variants."""
    known: set[str] = set()
    for run in each_run(workspace.results, skip=lambda problem: tell(f"skipped {problem}")):
        known.update(variant_names(run))
        if selection.matches(run) and workspace.chosen_problem in (None, run.problem):
            yield run
    known_in_lower_case = {name.lower() for name in known}
    for variant in selection.variants:
        if variant.lower() not in known_in_lower_case:
            raise HarnessError(f"No stored run holds the variant '{variant}'. {suggest(variant, sorted(known))}")
