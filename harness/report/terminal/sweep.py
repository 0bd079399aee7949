"""A sweep's tables: the winner for each layer and m, and the model's totals."""

from rich.console import Console
from rich.text import Text

from harness.analysis.sweep import Answers, Batch
from harness.model.records import Run
from harness.report import aiter_text, sweep_text
from harness.report.terminal.grid import Cell, dim_row, print_grid, print_paragraph
from harness.store.aiter_tables import AiterTimes


def print_answers(console: Console, run: Run, answers: Answers, imported: AiterTimes) -> None:
    console.print()
    print_paragraph(console, sweep_text.heading(run, answers), style="bold")
    print_paragraph(console, sweep_text.wins(answers))
    if caveat := sweep_text.caveat(run, answers):
        print_paragraph(console, caveat, style="yellow")
    _print_winners(console, answers, aiter_text.times_beside(run, answers, imported))
    print_paragraph(console, sweep_text.winners_note(answers), style="dim")
    if note := aiter_text.note(run, answers, imported):
        print_paragraph(console, note, style="dim")
    if answers.totals:
        _print_totals(console, answers)
        print_paragraph(console, sweep_text.totals_note(run, answers), style="dim")


def _print_winners(console: Console, answers: Answers, imported: AiterTimes) -> None:
    rows: list[list[Cell]] = []
    headings = {}
    for layer in answers.layers:
        title = sweep_text.layer_title(layer)
        if layer.count:
            title += f", {layer.count} in a pass"
        headings[len(rows) - 1] = [title]
        for batch in layer.batches:
            beside = [aiter_text.time(imported.get(batch.shape))] if imported else []
            rows.append([*_row(answers, batch), *beside])
    headers = ["m", "winner", "µs", "rate", "roofline", "margin", "runner-up"]
    if imported:
        headers.append(f"{aiter_text.COLUMN} µs".replace(" ", "\n", 1))
    print_grid(console, headers, rows, words=2 if imported else 1, under=headings)


def _row(answers: Answers, batch: Batch) -> list[Cell]:
    m = f"  {batch.m}"
    choice = batch.choice
    if not choice:
        return [m, Text(sweep_text.NO_WINNER, "red"), "-", "-", "-", "-", ""]
    rates = ["-", "-"]
    if batch.throughput:
        rate = sweep_text.marked(answers, sweep_text.rate(batch.throughput))
        rates = [rate, sweep_text.roofline_share(batch.throughput)]
    lead: list[Cell] = ["-", "no rival"]
    if margin := choice.margin:
        lead = [
            Text(sweep_text.margin(margin), "yellow" if margin.is_tie else ""),
            sweep_text.name_of(margin.runner_up),
        ]
    return [m, Text(sweep_text.name_of(choice.winner), "bold"), sweep_text.time(answers, choice.ns), *rates, *lead]


def _print_totals(console: Console, answers: Answers) -> None:
    totals = answers.totals
    mix = [sweep_text.BEST_MIX, *(sweep_text.total(answers, each.best_mix) for each in totals)]
    rows: list[list[Cell]] = [[Text(cell, "bold") for cell in mix]]
    for variant in sweep_text.by_total(answers):
        cells = [sweep_text.total(answers, each.by_variant.get(variant)) for each in totals]
        rows.append([sweep_text.variant_name(answers, variant), *cells])
    rows.append(dim_row(["best mix vs one variant", *(sweep_text.saving(answers, each) for each in totals)]))
    print_grid(console, ["total ms", *(f"m={each.m}" for each in totals)], rows)
