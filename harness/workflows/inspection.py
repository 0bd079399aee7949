"""The verdicts and the assembly files of `harness inspect`."""

import re
from pathlib import Path

from harness.model.records import Result, shape_label
from harness.store.files import write_whole
from harness.workflows.recording import Recording, variant_folder


def judged(result: Result) -> Result:
    """A build that gfx950 rejects fails an inspection, also where it ended the call with an exception."""
    if result.code == "gfx950-rejects":
        result.status = result.official_status = "fail"
    return result


def save_assembly(recording: Recording, folder: Path) -> None:
    for variant in recording.variants:
        rows = [result for result in recording.run.results if result.variant == variant.name]
        _save_isa(rows, variant_folder(folder, variant.name))


def _save_isa(rows: list[Result], folder: Path) -> None:
    """The assembly goes to files, and not into the run."""
    for result in rows:
        for number, launch in enumerate(result.launches, 1):
            if launch.isa:
                name = re.sub(r"[^\w=,-]+", "_", f"{shape_label(result.case)}-{number}-{launch.name}")[:200]
                write_whole(folder / f"{name}.s", launch.isa.encode())
                launch.isa = None
