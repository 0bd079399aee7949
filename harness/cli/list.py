"""`harness list`: list the variants and the stored runs."""

from pathlib import Path

import click

from harness.cli import options
from harness.config.workspace import Workspace
from harness.errors import Exit
from harness.report import wording
from harness.report.terminal.grid import print_grid, print_paragraph
from harness.store.catalog import Catalog, Header, scan
from harness.terminal import console

NEWEST_RUNS = 20


@click.command("list")
@click.option("--all", "everything", is_flag=True, help=f"List every run, not only the newest {NEWEST_RUNS}.")
@options.as_json
@options.workspace
def command(workspace: Workspace, everything: bool, as_json: bool) -> int:
    """List the variants in harness.yaml, and the stored runs."""
    catalog = scan(workspace.results)
    for problem in catalog.skipped:
        options.tell(f"skipped {problem}")
    if as_json:
        options.print_json(_as_json(workspace, catalog))
    else:
        _print_variants(workspace)
        _print_runs(workspace, catalog, everything)
    return Exit.OK


def _as_json(workspace: Workspace, catalog: Catalog) -> dict[str, object]:
    variants = [
        {"name": name, "path": entry.path, "description": entry.description, "target": entry.target}
        for name, entry in workspace.variants.items()
    ]
    runs = [
        {**_run_facts(header), "label": header.label, "created": header.created, "path": str(path)}
        for path, header in catalog.runs
    ]
    return {"variants": variants, "runs": runs}


def _print_variants(workspace: Workspace) -> None:
    out = console()
    settings = options.shown(workspace.file) if workspace.file else "built in"
    print_paragraph(out, f"Settings: {settings}")
    rows = []
    for name, entry in workspace.variants.items():
        path = Path(entry.path)
        description = entry.description or options.shown(path)
        if not path.is_file():
            description += " (no file)"
        rows.append([name, description])
    print_grid(out, ["variant", "what it is"], rows, words=1)


def _print_runs(workspace: Workspace, catalog: Catalog, everything: bool) -> None:
    """Print the table of runs. It has a column for the problem, or the label, only if a stored run needs it."""
    out = console()
    headers = [header for _, header in catalog.runs]
    if not headers:
        print_paragraph(out, "\nNo runs yet. `harness bench` makes one.")
        return

    columns = ["device", "mode", "commit", "pass"]
    if any(header.problem != workspace.spec.name for header in headers):
        columns.insert(0, "problem")
    if any(header.label for header in headers):
        columns.append("label")
    listed = headers if everything else headers[-NEWEST_RUNS:]
    rows = []
    for header in listed:
        cells = {**_run_facts(header), "label": header.label or ""}
        rows.append([header.id, *(cells[column] for column in columns)])
    print_grid(out, ["run", *columns], rows, words=len(columns))
    if len(listed) < len(headers):
        print_paragraph(out, f"These are the newest of {len(headers)} runs; --all lists every one.")


def _run_facts(header: Header) -> dict[str, str]:
    """Return what both the table and the JSON say about a run."""
    variants = {row.variant for row in header.rows}
    passing = variants - {row.variant for row in header.rows if row.status != "pass"}
    passed = f"{len(passing)}/{len(variants)}"
    if header.audit:
        statuses = [configuration.status for configuration in header.audit.configurations]
        passed = f"{statuses.count('pass')}/{len(statuses)}"
    return {
        "id": header.id,
        "problem": header.problem,
        "device": "CPU" if header.environment.backend == "cpu" else header.environment.device,
        "mode": header.protocol.mode,
        "commit": wording.commit_label(header.git),
        "pass": passed if header.complete else "incomplete",
    }
