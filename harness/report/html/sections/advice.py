"""What to do next, the most pressing first. Each step follows from a figure on the page, and links to it."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.model.records import FAILURES
from harness.model.targets import GFX950
from harness.report import wording
from harness.report.html.parts import Parts
from harness.report.html.sections.references import LIBRARY, PUBLISHED, READ
from harness.report.wording import listing, percent, times
from harness.terminal import plain

MAX_STEPS = 6
WORTHWHILE_GAIN = 0.01
NEAR_FLOOR = 1.1


@dataclass(frozen=True)
class Step:
    action: str
    reason: str
    section: str
    command: str = ""


def next_steps(parts: Parts) -> list[Step]:
    return [*_repairs(parts), *_gains(parts), *_doubts(parts)][:MAX_STEPS]


def command_line(arguments: Sequence[str]) -> str:
    return shlex.join(["harness", *map(plain, arguments)])


def _command(parts: Parts, name: str, variants: Sequence[str], *more: str) -> str:
    """An imported run names no file that could be run."""
    run = parts.view.run
    if run.origin == "imported":
        return ""
    problem = run.command[run.command.index("--problem") :][:2] if "--problem" in run.command else []
    return command_line([name, *map(parts.view.argument, variants), *more, *problem])


def _repairs(parts: Parts) -> Iterator[Step]:
    opening = "verdicts" if parts.verdicts else "ranking"
    if not parts.view.run.complete:
        resume = "harness bench --resume" if parts.view.run.command[:1] == ["bench"] else ""
        yield Step("Finish the run.", "It stopped before every case had run.", opening, resume)
    if broken := list(dict.fromkeys(each.variant for each in parts.failures if each.status in FAILURES)):
        test_fails = any(
            row.set == "test" and row.status != "pass" for row in parts.view.run.results if row.variant == broken[0]
        )
        command = _command(
            parts, "inspect" if parts.view.only_compiled else "test" if test_fails else "bench", broken[:1], "-v"
        )
        yield Step(f"Fix {listing(broken)}.", "One failing case leaves a variant without a score.", opening, command)
    if unverified := [each.variant for each in parts.view.standings if each.status == "unverified"]:
        reason = "A case that could not be checked in full leaves a variant without a score."
        yield Step(f"Remove what keeps {listing(unverified)} from being checked.", reason, opening)
    if fallen := [each.variant for each in parts.view.standings if parts.view.verdict(each) == "fallback"]:
        reason = "Its own kernel did not run, so the verdict and the time are those of its fallback."
        yield Step(f"Fix the kernel of {listing(fallen)}.", reason, "trust", _command(parts, "inspect", fallen[:1]))
    if parts.changes and (slower := parts.changes.with_verdict("slower")):
        yield Step(
            f"Find out what slowed {listing(slower)}.",
            f"Run {wording.run_name(parts.changes.base)} was faster.",
            "changes",
        )
    for event in parts.setbacks[:1]:
        reason = f"It has not recovered from a {percent(event.change.ratio)} {event.kind} in {event.place}."
        command = ""
        if event.change.commits and event.change.kind == "step":
            command = _command(
                parts, "bisect", [], *event.change.commits.split(".."), "--variant", parts.view.argument(event.variant)
            )
        yield Step(f"Win back the time of {event.variant}.", reason, "trend", command)
    if parts.resources and (spilling := parts.resources.spilling):
        reason = "Spilled registers cost memory traffic on gfx950. Try smaller tiles or fewer stages."
        yield Step(f"Remove the spills in {listing(spilling)}.", reason, "resources")


def _gains(parts: Parts) -> Iterator[Step]:
    if parts.headroom and (gap := parts.headroom.widest) and (ratio := gap.time / gap.against[READ]) > NEAR_FLOOR:
        saving = 1 - ratio ** (-1 / len(parts.view.cases))
        reason = (
            f"Its best, {gap.standing.variant}, takes {times(ratio)} the read floor. "
            f"Closing that gap would take {saving:.0%} off the score, and no other shape offers more."
        )
        command = _command(parts, "profile", [gap.standing.variant], "--shape", gap.shape)
        yield Step(f"Work on {gap.shape}.", reason, "headroom", command)
    if parts.shapes and parts.shapes.best_score and (parts.shapes.gain or 0) >= WORTHWHILE_GAIN:
        score = wording.microseconds(parts.shapes.best_score)
        reason = f"The best choice for each would score {score} µs on this device, {parts.shapes.gain:.1%} less."
        on_target = parts.view.run.environment.arch == GFX950  # another device's times should not pick for it
        command = _command(parts, "pack", [], parts.view.run.id) if on_target else ""
        yield Step("Choose the variant by shape.", reason, "shapes", command)
    gaps = parts.headroom.gaps if parts.headroom else []
    if behind := [gap.shape for gap in gaps if gap.time > gap.against.get(LIBRARY, gap.time)]:
        reason = "It reads four times the bytes of weights, and is still faster than every variant there."
        yield Step(f"Catch up with the bf16 GEMM on {listing(behind)}.", reason, "headroom")
    behind = [gap.shape for gap in gaps if gap.time > gap.against.get(PUBLISHED, gap.time)]
    if behind and parts.view.on_mi355x:
        reason = "The time that the task publishes is lower than every variant's there."
        yield Step(f"Catch up with aiter on {listing(behind)}.", reason, "headroom")


def _doubts(parts: Parts) -> Iterator[Step]:
    if parts.ranking and len(winners := [place.standing.variant for place in parts.ranking.winners]) > 1:
        reason = "This run cannot tell them apart. The gate takes two files, and measures them in turn."
        yield Step(f"Settle the tie of {listing(winners)}.", reason, "ranking")
    warned = [each.standing.variant for each in parts.trust.variants if each.warnings] if parts.trust else []
    if warned := ["the run"] * bool(parts.view.run.warnings) + warned:
        yield Step(f"Read the warnings of {listing(warned)}.", "They may put a result in doubt.", "trust")
    passing = [standing.variant for standing in parts.view.standings if standing.status == "pass"]
    planned = parts.view.run.plan.variants if parts.view.run.plan else []
    named = [variant.name for variant in planned if variant.named and variant.name in passing]
    if passing and parts.view.only_compiled:
        yield Step("Check the results.", "This run only compiled the code.", "verdicts", _command(parts, "test", named))
    elif passing and parts.view.on_cpu:
        speed = "only an estimate of" if parts.estimates else "nothing about"
        reason = f"A CPU shows whether a kernel is right, and {speed} its speed."
        yield Step("Time what passes on a GPU.", reason, "verdicts", _command(parts, "bench", named))
    elif passing and parts.view.run.protocol.mode == "test":
        yield Step("Time what passes.", "This run only checked results.", "verdicts", _command(parts, "bench", named))
    elif parts.view.run.environment.platform.uses_stand_ins and (own := _leader_for_mi355x(parts)):
        reason = "It leads the variants that can run on one, but these times are from another GPU."
        yield Step(f"Confirm {own} on an MI355X.", reason, "ranking")


def _leader_for_mi355x(parts: Parts) -> str | None:
    return next((each.variant for each in parts.view.timed if each.score and parts.view.for_mi355x(each)), None)
