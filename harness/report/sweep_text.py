"""Describe a sweep's answers, in the same words for the terminal and the page."""

from collections import Counter

from harness.analysis.sweep import Answers, Batch, LayerAnswer, Throughput, Total
from harness.analysis.winners import Margin
from harness.model.records import Result, Run
from harness.model.rules import DEFAULT_RULES
from harness.report import estimate_text, wording

TITLE = "Which to use where?"
BEST_MIX = "best mix"
NO_TOTAL = "no total"
NO_WINNER = "none"


def heading(run: Run, answers: Answers) -> str:
    """Say what the answers are about, and whether they were measured."""
    subject = f"{answers.model.name} at TP {answers.model.tp}" if answers.model else "The winner of each shape"
    if answers.by_estimate:
        return f"{subject}, estimated for an MI355X"
    return f"{subject}, measured on {run.environment.device}"


def wins(answers: Answers) -> str:
    """Say how many shapes each variant wins, and how many of those wins are ties."""
    choices = list({id(choice): choice for choice in answers.choices}.values())  # Two layers may share a shape.
    if not choices:
        return "No variant can be chosen for any shape."
    counts = Counter(name_of(choice.winner) for choice in choices).most_common()
    (leader, most), *others = counts
    shapes = {id(batch) for layer in answers.layers for batch in layer.batches}
    shares = [f"{leader} wins {most} of {wording.count(len(shapes), 'shape')}"]
    shares += [f"{name} wins {number}" for name, number in others]
    text = f"{wording.listing(shares, most=len(shares))}."
    ties = sum(bool(choice.margin and choice.margin.is_tie) for choice in choices)
    if ties:
        text += f" On {wording.count(ties, 'shape')} the winner ties with the runner-up."
    return text


def caveat(run: Run, answers: Answers) -> str:
    """Warn if the model that gives the estimates also tuned a winner. Otherwise return nothing."""
    winners = dict.fromkeys(choice.winner.variant for choice in answers.choices)
    on_cpu = not run.environment.platform.is_gpu  # There, tuned parameters come from a search by estimates.
    searched = {choice.winner.variant for choice in answers.choices if on_cpu and choice.winner.params}
    tuned = [name for name in winners if name in searched or estimate_text.was_tuned_by_the_model(run, name)]
    if not answers.by_estimate or not tuned:
        return ""
    return f"The estimates probably favour {wording.listing(tuned)}, whose tiles were chosen by the same estimates."


def name_of(result: Result) -> str:
    return wording.marked(result.variant, result.stand_in)


def variant_name(answers: Answers, variant: str) -> str:
    """Return the variant's name, with the mark of a stand-in if one did the GEMM on any shape."""
    results = [batch.results.get(variant) for layer in answers.layers for batch in layer.batches]
    return wording.marked(variant, any(result and result.stand_in for result in results))


def layer_title(layer: LayerAnswer) -> str:
    return f"{layer.name} {layer.size}".strip()


def marked(answers: Answers, figure: str) -> str:
    """Put the mark of an estimate before a figure that comes from one."""
    return f"{estimate_text.MARK}{figure}" if answers.by_estimate else figure


def time(answers: Answers, ns: float) -> str:
    """Format one call's time in microseconds."""
    return marked(answers, wording.microseconds(ns))


def total(answers: Answers, ns: float | None) -> str:
    """Format a forward pass's time in milliseconds."""
    return marked(answers, wording.figure(ns / 1e6)) if ns else NO_TOTAL


def margin(lead: Margin) -> str:
    """Say how much longer the runner-up takes, and whether that may be chance."""
    text = f"{lead.ratio - 1:+.0%}".replace("-", "−")
    return f"tie {text}" if lead.is_tie else text


def margin_range(bounds: tuple[float, float]) -> str:
    low, high = bounds
    return f"{low - 1:+.0%} to {high - 1:+.0%}".replace("-", "−")


def rate(reached: Throughput) -> str:
    """Format the rate of the resource that limits the shape."""
    if reached.memory_bound:
        return f"{wording.figure(reached.terabytes_per_second)} TB/s"
    return f"{wording.figure(reached.tflops)} TFLOP/s"


def roofline_share(reached: Throughput) -> str:
    if reached.roofline_share is None:
        return "-"
    return f"{reached.roofline_share:.1%}" if reached.roofline_share < 0.1 else f"{reached.roofline_share:.0%}"


def instead_of_time(answers: Answers, batch: Batch, variant: str) -> str:
    """Say why a variant has no time of the answers' kind on a shape."""
    result = batch.results.get(variant)
    if result is None:
        return "not run"
    if result.status != "pass":
        return result.status
    return estimate_text.NONE if answers.by_estimate else "not timed"


def saving(answers: Answers, pass_total: Total) -> str:
    """Say how the best mix's total compares with that of the best single variant."""
    if not pass_total.best_mix or not pass_total.by_variant:
        return "-"
    return marked(answers, wording.percent(pass_total.best_mix / min(pass_total.by_variant.values())))


def by_total(answers: Answers) -> list[str]:
    """Return the variants that have every total, the fastest first, and then the others."""

    def order(variant: str) -> tuple[int, float]:
        totals = [each.by_variant[variant] for each in answers.totals if variant in each.by_variant]
        return -len(totals), sum(totals)

    return sorted(answers.variants, key=order)


def winners_note(answers: Answers) -> str:
    """Explain the table of winners."""
    doubt = "the range of the estimates" if answers.by_estimate else "the noise of the times"
    sentences = [
        f"The margin is how much longer the runner-up takes. In a tie, {doubt} is too large to tell which is faster."
    ]
    if peak := answers.peak:
        sentences.append(f"The roofline is {peak.terabytes_per_second:g} TB/s and {peak.tflops:,g} TFLOP/s.")
    else:
        sentences.append("This device's roofline is not known.")
    if answers.doubtful:
        names = wording.listing(answers.doubtful)
        sentences.append(f"{names} cannot win, after failing or being unverified on at least one case.")
    return " ".join(sentences)


def totals_note(run: Run, answers: Answers) -> str:
    """Explain the table of totals, and say what they leave out."""
    assert answers.model
    left_out = wording.listing(answers.model.left_out, most=len(answers.model.left_out))
    sentences = [f"A total is one GPU's dense layers in one forward pass. It leaves out {left_out}."]
    if any(len(each.by_variant) < len(answers.variants) for each in answers.totals):
        sentences.append("A variant that lacks a layer, or failed anywhere, has no total.")
    if run.protocol.rules == DEFAULT_RULES:
        sentences.append("These times are for single calls with cold caches, and include the timer's own overhead.")
        sentences.append("The option --rules serving times the kernels as a server runs them.")
    return " ".join(sentences)
