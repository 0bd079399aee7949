"""The list "What to do next". Each step follows from a figure on the page, and links to it."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from harness.model.records import FAILURES, TIMED_MODES
from harness.model.rules import SERVING
from harness.model.targets import GFX950
from harness.report import wording
from harness.report.html.parts import Parts
from harness.report.html.sections.references import LIBRARY, PUBLISHED, READ
from harness.report.wording import listing, percent, times
from harness.terminal import plain

MAX_STEPS = 6
WORTHWHILE_GAIN = 0.01  # the least share of the score that choosing the variant by shape has to save
NEAR_FLOOR = 1.1  # A time within this ratio of the read floor is not worth more work.


@dataclass(frozen=True)
class Step:
    action: str
    reason: str
    section: str  # the section, or the place in a section, that the step links to
    command: str = ""
    links: dict[str, str] = field(default_factory=dict)  # where a step concerns several places, each by its name


def next_steps(parts: Parts) -> list[Step]:
    """Return the steps to take after this run, the most pressing first."""
    steps = [
        *_fix_failures(parts),
        *_fix_slowdowns(parts),
        *_gain_speed(parts),
        *_catch_up(parts),
        *_settle_doubts(parts),
        *_measure_further(parts),
    ]
    return steps[:MAX_STEPS]


def command_line(arguments: Sequence[str]) -> str:
    return shlex.join(["harness", *map(plain, arguments)])


def _command(parts: Parts, name: str, variants: Sequence[str], *more: str) -> str:
    """Return a command on these variants and the run's problem, or "" for an imported run, which names no file."""
    run = parts.view.run
    if run.origin == "imported":
        return ""
    arguments = [name, *(parts.view.argument(variant) for variant in variants), *more]
    if run.options.sweep and name in ("bench", "test", "inspect"):
        arguments += run.options.sweep.arguments
    if parts.view.is_serving and name in ("bench", "profile", "bisect"):
        arguments += ["--rules", SERVING]
    if run.options.problem:
        arguments += ["--problem", run.options.problem]
    return command_line(arguments)


def _fix_failures(parts: Parts) -> Iterator[Step]:
    view = parts.view
    first_section = "verdicts" if parts.verdicts else "ranking"
    if not view.run.complete:
        can_resume = view.run.protocol.mode in TIMED_MODES and not view.run.pairing  # a gate has to be run again
        resume = "harness bench --resume" if can_resume else ""
        yield Step("Finish the run.", "It stopped before every case had run.", first_section, resume)

    broken = list(dict.fromkeys(failure.variant for failure in parts.failures if failure.status in FAILURES))
    if broken:
        reason = "One failing case leaves a variant without a score."
        command = _command(parts, _command_that_shows_failure(parts, broken[0]), broken[:1], "-v")
        yield Step(f"Fix {listing(broken)}.", reason, first_section, command)

    unverified = [standing.variant for standing in view.standings if standing.status == "unverified"]
    if unverified:
        reason = "A case that could not be checked in full leaves a variant without a score."
        yield Step(f"Resolve the warnings that leave {listing(unverified)} unverified.", reason, first_section)


def _command_that_shows_failure(parts: Parts, variant: str) -> str:
    if parts.view.only_compiled:
        return "inspect"
    for result in parts.view.run.results:
        if result.variant == variant and result.set == "test" and result.status != "pass":
            return "test"
    return "bench"


def _fix_slowdowns(parts: Parts) -> Iterator[Step]:
    if parts.changes:
        slower = parts.changes.with_verdict("slower")
        if slower:
            reason = f"Run {wording.run_name(parts.changes.base)} was faster."
            yield Step(f"Find out what slowed {listing(slower)}.", reason, "changes")

    if parts.setbacks:
        worst = parts.setbacks[0]
        reason = f"It has not recovered from a {percent(worst.change.ratio)} {worst.kind} in {worst.place}."
        command = ""
        if worst.change.commits and worst.change.kind == "step":
            commits = worst.change.commits.split("..")
            command = _command(parts, "bisect", [], *commits, "--variant", parts.view.argument(worst.variant))
        yield Step(f"Undo the slowdown of {worst.variant}.", reason, "trend", command)

    if parts.resources and parts.resources.spilling:
        reason = "Spilled registers cost memory traffic on gfx950. Try smaller tiles or fewer stages."
        yield Step(f"Remove the spills in {listing(parts.resources.spilling)}.", reason, "resources")


def _gain_speed(parts: Parts) -> Iterator[Step]:
    gap = parts.headroom.widest if parts.headroom else None
    if gap and gap.ratio_to(READ) > NEAR_FLOOR:
        ratio = gap.ratio_to(READ)
        saving = 1 - ratio ** (-1 / len(parts.view.cases))
        reason = (
            f"The fastest variant on this shape, {gap.standing.variant}, takes {times(ratio)} as long as just reading "
            f"the weights. Closing that gap would take {saving:.0%} off the score, and no other shape offers more."
        )
        command = _command(parts, "profile", [gap.standing.variant], "--shape", gap.shape)
        yield Step(f"Work on {gap.shape}.", reason, "headroom", command)

    shapes = parts.shapes
    if shapes and shapes.best_score and shapes.gain and shapes.gain >= WORTHWHILE_GAIN:
        score = wording.microseconds(shapes.best_score)
        reason = (
            f"Using the fastest variant on each shape would score {score} µs on this device, {shapes.gain:.1%} less."
        )
        command = ""
        # Neither another device's times nor those under the serving rules should choose for the leaderboard.
        if parts.view.run.environment.arch == GFX950 and not parts.view.is_serving:
            command = _command(parts, "pack", [], parts.view.run.id)
        yield Step("Choose the variant by shape.", reason, "shapes", command)


def _catch_up(parts: Parts) -> Iterator[Step]:
    if not parts.headroom:
        return
    behind_library = parts.headroom.shapes_slower_than(LIBRARY)
    if behind_library:
        reason = (
            "The bf16 GEMM reads four times as many bytes of weights, and is still faster than every variant there."
        )
        yield Step(f"Catch up with the bf16 GEMM on {listing(behind_library)}.", reason, "headroom")

    behind_aiter = parts.headroom.shapes_slower_than(PUBLISHED)
    if behind_aiter and parts.view.on_mi355x:
        reason = "aiter's published time is lower than every variant's there."
        yield Step(f"Catch up with aiter on {listing(behind_aiter)}.", reason, "headroom")


def _settle_doubts(parts: Parts) -> Iterator[Step]:
    if parts.ranking and len(parts.ranking.winners) > 1:
        winners = [place.standing.variant for place in parts.ranking.winners]
        reason = (
            "This run cannot tell them apart. "
            "`harness gate` can compare their two files more precisely, by measuring them in turn."
        )
        yield Step(f"Settle the tie of {listing(winners)}.", reason, "ranking")

    warned = {}
    if parts.view.run.warnings:
        warned["the run"] = "trust"
    if parts.trust:
        warned |= {each.standing.variant: each.anchor for each in parts.trust.variants if each.warnings}
    if warned:
        action = f"Read the warnings of {listing(list(warned))}."
        first = next(iter(warned.values()))
        yield Step(action, "They may put a result in doubt.", first, links=warned if len(warned) > 1 else {})


def _measure_further(parts: Parts) -> Iterator[Step]:
    """Yield the step that would prove more than this kind of run can."""
    view = parts.view
    passing = [standing.variant for standing in view.standings if standing.status == "pass"]
    planned = view.run.plan.variants if view.run.plan else []
    named = [variant.name for variant in planned if variant.named and variant.name in passing]
    if passing and view.only_compiled:
        yield Step("Check the results.", "This run only compiled the code.", "verdicts", _command(parts, "test", named))
    elif passing and view.on_cpu:
        speed = "only an estimate of" if parts.estimates and parts.estimates.rows else "nothing about"
        reason = f"A CPU shows whether a kernel is right, and {speed} its speed."
        yield Step("Time the passing variants on a GPU.", reason, "verdicts", _command(parts, "bench", named))
    elif passing and view.run.protocol.mode == "test":
        yield Step("Time what passes.", "This run only checked results.", "verdicts", _command(parts, "bench", named))
    elif view.run.environment.platform.uses_stand_ins:
        candidates = [standing.variant for standing in view.timed if standing.score and view.for_mi355x(standing)]
        if candidates:
            reason = (
                "It is the fastest of the variants that can run on an MI355X, but these times are from another GPU."
            )
            yield Step(f"Confirm {candidates[0]} on an MI355X.", reason, "ranking")
