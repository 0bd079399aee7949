"""Who wins? The variants by score, with intervals and ties."""

from collections import Counter
from dataclasses import dataclass

from harness.analysis.stats.compare import rounds_show_noise, score_interval, tie, with_scores_as_results
from harness.analysis.stats.noise import Noise
from harness.analysis.stats.score import BASELINE, Standing
from harness.model.records import Result, shape_of
from harness.report import wording
from harness.report.charts.model import Bar, Bars, Chart
from harness.report.html.view import View
from harness.report.wording import count, listing, times


@dataclass(frozen=True)
class Place:
    standing: Standing
    score: float
    interval: tuple[float, float]
    rank: int
    tied_with: str | None


@dataclass(frozen=True)
class Ranking:
    answer: str
    places: list[Place]
    unranked: list[Standing]
    method: str
    chart: Chart[Bars] | None
    for_mi355x: dict[str, str]  # where others are ranked too: the rank of each variant that can run on one

    @property
    def winners(self) -> list[Place]:
        return [place for place in self.places if place.rank == 1]

    def shared(self, rank: int) -> bool:
        return sum(place.rank == rank for place in self.places) > 1


def ranking(view: View, noise: Noise) -> Ranking | None:
    places = _places(view, noise, view.standings)
    if view.checks_first and not places:
        return None
    # On a CPU the verdicts have already named the others.
    placed = {place.standing.variant for place in places}
    unranked = [] if view.checks_first else [each for each in view.standings if each.variant not in placed]
    name = wording.score_name(view.run.protocol.ranking_by)
    method = f"The score is the {name} of the mean times on {count(len(view.cases), 'shape')}."
    if places:
        method += " Its 95% interval allows for the noise from one process to the next"
        assumed = not all(rounds_show_noise(place.standing.results) for place in places)
        method += f": {noise.describe(map(shape_of, view.cases))}." if assumed else ", as the rounds show it."
        method += " Two variants tie where the interval of their ratio holds 1." if len(places) > 1 else ""
    own = [place.standing for place in places if view.for_mi355x(place.standing)]
    among = _places(view, noise, own) if len(own) < len(places) else []
    shared = Counter(place.rank for place in among)
    ranks = {place.standing.variant: f"{'=' * (shared[place.rank] > 1)}{place.rank}" for place in among}
    answer = _answer(view, places)
    if len(among) > 1:
        leaders = [place.standing.variant for place in among if place.rank == 1]
        lead = f"{listing(leaders)} {'tie' if leaders[1:] else 'leads'} at {wording.microseconds(among[0].score)} µs"
        answer += f" Among the variants that can run on an MI355X, {lead}."
    return Ranking(answer, places, unranked, method, _chart(view, places) if places else None, ranks)


def _places(view: View, noise: Noise, listed: list[Standing]) -> list[Place]:
    """A variant shares the rank of its group's fastest if it ties with it. Ties do not chain."""
    by = view.run.protocol.ranking_by
    results: dict[str, list[Result]] = {}
    for result in with_scores_as_results(view.run):
        results.setdefault(result.variant, []).append(result)

    def ties(first: Standing, second: Standing) -> bool:
        return tie(results[first.variant], results[second.variant], noise, by)

    places: list[Place] = []
    for standing in listed:
        if not standing.score or not (interval := score_interval(results.get(standing.variant, []), noise, by)):
            continue
        rank, partner = len(places) + 1, None
        if places and ties(leader := places[places[-1].rank - 1].standing, standing):
            rank, partner = places[-1].rank, leader.variant
        elif places and ties(places[-1].standing, standing):
            partner = places[-1].standing.variant
        places.append(Place(standing, standing.score, interval, rank, partner))
    return places


def _answer(view: View, places: list[Place]) -> str:
    if not places:
        return "Nobody: no variant has a time on every shape and a pass on every case."
    best, score = places[0], f"{wording.microseconds(places[0].score)} µs"
    name, winners = best.standing.variant, [place.standing.variant for place in places if place.rank == 1]
    caveat = " These are CPU times, which say nothing about a GPU." if view.on_cpu else ""
    if best.standing.stand_in and best.standing.fidelity == "ported":
        score += " (stand-in time)"
    if len(places) == 1:
        return f"{name} scores {score}. No other variant has a score.{caveat}"
    if len(winners) > 1:
        return f"{listing(winners)} tie for first place, at about {score}.{caveat}"
    rivals = [places[1], *(place for place in places[2:] if place.standing.variant == BASELINE)]
    leads = [f"{times(place.score / best.score)} as fast as {place.standing.variant}" for place in rivals]
    return f"{name} wins at {score}: {' and '.join(leads)}.{caveat}"


def _chart(view: View, places: list[Place]) -> Chart[Bars]:
    bars = []
    for place in places:
        text = f"{wording.microseconds(place.score)} µs ({wording.span(*place.interval)})"
        interval = (place.interval[0] / 1e3, place.interval[1] / 1e3)
        if sum(other.rank == place.rank for other in places) > 1:
            text += f", tie for rank {place.rank}"
        elif place.tied_with:
            text += ", tie with the one above"
        colour = view.colours[place.standing.variant]
        bars.append(Bar(view.label(place.standing), colour, place.score / 1e3, text, interval))
    caption = view.caption([place.standing for place in places], "Lower is better. Whiskers show the 95% interval.")
    name = wording.score_name(view.run.protocol.ranking_by)
    panel = Bars.from_zero("", f"{name} of {count(len(view.cases), 'shape')} (µs)", bars)
    return Chart(view.file("ranking"), f"{view.run.problem}: score by variant", caption, [panel])
