"""Describe a judgement, in the same words for the terminal, Markdown and JUnit."""

from harness.analysis.gate.judgement import Judgement, SideSummary
from harness.analysis.gate.verdicts import VariantVerdict
from harness.analysis.stats.compare import Change
from harness.errors import Exit
from harness.report import difference_text, wording

COLUMNS = ("BASE µs", "NEW µs", "ratio", "bound", "threshold", "verdict")
ESTIMATE_COLUMNS = difference_text.columns("BASE", "NEW")
_STAND_IN = "stand-in: our stand-in did the GEMM, so these results are not those of AMD's kernel."
LEGEND = (
    "The ratio is NEW's time divided by BASE's. The bound is the end of its confidence interval that decided the "
    'verdict. For "same", the 95% upper bound must be under the threshold. For "slower" and "faster", the interval '
    "is wider, because the gate judges several shapes and variants several times."
)
MAX_DETAIL_LINES = 12


def headline(judgement: Judgement) -> str:
    """Return the sentence that sums up the judgement."""
    if judgement.obstacles:
        return "No verdict: the two sides cannot be compared."
    if not judgement.gating:
        return f"{wording.capitalised(_outcomes(judgement.variants))}."

    if judgement.exit_code == Exit.OK:
        sentence = "Passed"
        named = judgement.variants
    else:
        sentence = "Failed" if judgement.exit_code == Exit.FAILED else "No verdict"
        named = [verdict for verdict in judgement.variants if verdict.exit_code != Exit.OK]
    if named:
        sentence += f" ({_outcomes(named)})"
    sentence += "."
    if not judgement.timed:
        sentence += " No time was judged."
    return sentence


def _outcomes(verdicts: list[VariantVerdict]) -> str:
    """List the variants by outcome, as in "slower: a, b; same: c"."""
    groups: dict[str, list[str]] = {}
    for verdict in verdicts:
        outcome = outcome_words(verdict)
        if verdict.accepted:
            outcome += " (accepted)"
        groups.setdefault(outcome, []).append(verdict.variant)
    return "; ".join(f"{outcome}: {', '.join(names)}" for outcome, names in groups.items())


def outcome_words(verdict: VariantVerdict) -> str:
    """Return a variant's outcome, with a mark if it comes from estimates."""
    if verdict.skipped:
        return "skipped"
    return f"{verdict.outcome} by estimate" if verdict.estimated else verdict.outcome


def setting(judgement: Judgement) -> str:
    """Name the device and the protocol, for both sides if they differ."""
    base = _side_setting(judgement.base)
    new = _side_setting(judgement.new)
    return base if base == new else f"{base} against {new}"


def _side_setting(side: SideSummary) -> str:
    return f"{wording.device_label(side.environment)}, {wording.protocol_label(side.protocol)}"


def side_line(side: SideSummary) -> str:
    """Name one side, with its commit and the commit's subject."""
    if not side.git or not side.git.commit:
        return side.label
    line = side.label
    commit = side.git.commit[:10]
    if side.label != commit:
        line += f", with changes on top of {commit}" if side.git.dirty else f", at {commit}"
    if side.git.subject:
        line += f' "{side.git.subject}"'
    return line


def about(verdict: VariantVerdict) -> str:
    """Return the text that follows a variant's name: its outcome, its fidelity and the number of rounds."""
    facts = [verdict.fidelity] if verdict.fidelity else []
    if verdict.comparison:
        base_rounds, new_rounds = verdict.comparison.score.rounds
        facts.append(f"{base_rounds} against {wording.count(new_rounds, 'round')}")
    if not facts:
        return outcome_words(verdict)
    return f"{outcome_words(verdict)} ({'; '.join(facts)})"


def legends(judgement: Judgement) -> list[str]:
    """Return the paragraphs that explain the judgement's tables and marks."""
    paragraphs = []
    if judgement.timed:
        paragraphs.append(LEGEND)
    if any(verdict.estimates for verdict in judgement.variants):
        paragraphs.append(difference_text.LEGEND)
    stand_ins = [verdict for verdict in judgement.variants if verdict.stand_in]
    if any(verdict.comparison for verdict in stand_ins):
        paragraphs.append(wording.STAND_IN_NOTE)
    elif stand_ins:
        paragraphs.append(_STAND_IN)
    return paragraphs


def cells(change: Change) -> list[str]:
    """Return a text for each of COLUMNS."""
    return [
        wording.microseconds(change.base),
        wording.microseconds(change.new),
        _ratio(change.ratio),
        _bound(change),
        f"{100 * change.threshold:g}%",
        change.verdict,
    ]


def details(verdict: VariantVerdict) -> list[str]:
    """Return the paragraphs that explain a verdict. Long ones are cut short."""
    paragraphs = []
    if verdict.accepted is not None:
        paragraphs.append(f"accepted: {verdict.accepted}")
    for detail in verdict.details:
        lines = detail.splitlines()
        if len(lines) > MAX_DETAIL_LINES:
            lines = [*lines[:MAX_DETAIL_LINES], "[…]"]
        paragraphs.append("\n".join(lines))
    return paragraphs


def _bound(change: Change) -> str:
    """Format the figure that decided the verdict."""
    if change.tail:
        return f"mean {_ratio(change.new / change.base)}"
    if change.verdict == "slower":
        return f"≥ {_ratio(change.low)}"
    if change.verdict == "faster":
        return f"≤ {_ratio(change.high)}"
    return f"≤ {_ratio(change.bound)}"


def _ratio(value: float) -> str:
    return f"{value:.3f}" if value < 10 else wording.figure(value)
