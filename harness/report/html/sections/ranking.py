"""The section "Who wins?": the variants by score, with intervals and ties."""

from dataclasses import dataclass

from harness.analysis.history.versions import VersionTable
from harness.analysis.stats.compare import rounds_show_noise, score_interval, tie, with_scores_as_results
from harness.analysis.stats.noise import Noise
from harness.analysis.stats.score import BASELINE, Standing
from harness.model.records import Result, shape_label, shape_of
from harness.report import wording
from harness.report.charts.model import Bar, Bars, Chart
from harness.report.html.sections.version_tables import name_in_a_sentence
from harness.report.html.view import View, name_in_words
from harness.report.wording import count, listing, times


@dataclass(frozen=True)
class Place:
    """A variant's row in the ranking. Times are in nanoseconds."""

    standing: Standing
    score: float
    interval: tuple[float, float]
    rank: int
    tied_with: str | None


@dataclass(frozen=True)
class Ranking:
    """The content of the section, for one run."""

    best_version: str  # a sentence that names the best version, if that is not in this run
    answer: str
    places: list[Place]
    unranked: list[Standing]
    method: str
    chart: Chart[Bars] | None
    # The rank of each variant among those that can run on an MI355X. It is empty if all ranked variants can.
    for_mi355x: dict[str, str]

    @property
    def winners(self) -> list[Place]:
        """The places that share the first rank."""
        return [place for place in self.places if place.rank == 1]

    def rank_label(self, place: Place) -> str:
        """Return the place's rank among all variants, as text."""
        return _rank_label(place, self.places)


def ranking(view: View, noise: Noise, versions: list[VersionTable]) -> Ranking | None:
    """Return the section's content, or None if no variant has a score and the verdicts lead the page."""
    places = _places(view, noise, view.standings)
    if view.checks_first and not places:
        return None
    unranked = []
    if not view.checks_first:  # Otherwise the verdicts have already named the variants without a score.
        placed = {place.standing.variant for place in places}
        unranked = [standing for standing in view.standings if standing.variant not in placed]

    for_mi355x = [place.standing for place in places if view.for_mi355x(place.standing)]
    mi355x_places = _places(view, noise, for_mi355x) if len(for_mi355x) < len(places) else []
    answer = _answer(view, places)
    if len(mi355x_places) > 1:
        answer += " " + _answer_for_mi355x(mi355x_places)
    return Ranking(
        best_version=_best_version(view, versions),
        answer=answer,
        places=places,
        unranked=unranked,
        method=_method(view, noise, places),
        chart=_chart(view, places) if places else None,
        for_mi355x={place.standing.variant: _rank_label(place, mi355x_places) for place in mi355x_places},
    )


def _places(view: View, noise: Noise, standings: list[Standing]) -> list[Place]:
    """Rank the variants that have a score.

    A variant shares the rank of the fastest variant of the group above it if it ties with that one. Ties do not chain:
    a tie with only the variant directly above is noted, but gives no shared rank.
    """
    ranking_by = view.run.protocol.ranking_by
    results: dict[str, list[Result]] = {}
    for result in with_scores_as_results(view.run):
        results.setdefault(result.variant, []).append(result)

    def ties(first: Standing, second: Standing) -> bool:
        return tie(results[first.variant], results[second.variant], noise, ranking_by)

    places: list[Place] = []
    for standing in standings:
        if not standing.score:
            continue
        interval = score_interval(results.get(standing.variant, []), noise, ranking_by)
        if not interval:
            continue
        rank = len(places) + 1
        tied_with = None
        if places:
            above = places[-1]
            group_leader = places[above.rank - 1]
            if ties(group_leader.standing, standing):
                rank = above.rank
                tied_with = group_leader.standing.variant
            elif ties(above.standing, standing):
                tied_with = above.standing.variant
        places.append(Place(standing, standing.score, interval, rank, tied_with))
    return places


def _shares_rank(place: Place, places: list[Place]) -> bool:
    """Return whether another variant has the same rank."""
    return sum(other.rank == place.rank for other in places) > 1


def _rank_label(place: Place, places: list[Place]) -> str:
    """Return the rank as text, such as "=2" for a shared one."""
    return f"={place.rank}" if _shares_rank(place, places) else str(place.rank)


def _method(view: View, noise: Noise, places: list[Place]) -> str:
    """Explain where the scores, the intervals and the ties come from."""
    name = wording.score_name(view.run.protocol.ranking_by)
    method = f"The score is the {name} of the mean times on {count(len(view.cases), 'shape')}."
    if not places:
        return method
    method += " Its 95% interval allows for the noise from one process to the next"
    if all(rounds_show_noise(place.standing.results) for place in places):
        method += ", as measured between the rounds."
    else:
        method += f": {noise.describe(map(shape_of, view.cases))}."
    if len(places) > 1:
        method += " Two variants tie if the interval of their ratio includes 1."
    return method


def _best_version(view: View, tables: list[VersionTable]) -> str:
    """Name the best version of this run's kernels, or return "" if the run holds it or has other shapes than it.

    Imported files count as versions of one kernel, whatever their names.
    """
    run = view.run
    table = next((table for table in tables if any(run.id in row.runs for row in table.rows)), None)
    if table is None or set(table.scored_shapes) != {shape_label(case) for case in view.cases}:
        return ""
    variants = {standing.variant for standing in view.standings}
    scores = []
    for row in table.rows:
        is_related = row.version.variant in variants or (row.version.imported and run.origin == "imported")
        if is_related and row.verdict == "pass" and row.score:
            scores.append((row.score, row))
    if not scores:
        return ""
    score, best = min(scores, key=lambda pair: pair[0])
    shown = wording.microseconds(score)
    if any(run.id in row.runs and wording.microseconds(other) == shown for other, row in scores):
        return ""
    name = name_in_a_sentence(best, with_variant=variants != {best.version.variant})
    return f"The best version is {name}, at {shown} µs."


def _name(place: Place) -> str:
    """Return the variant's name for a sentence."""
    return name_in_words(place.standing.variant, place.standing.stand_in)


def _answer(view: View, places: list[Place]) -> str:
    """Name the winners. A lone winner is compared with the runner-up and with the baseline."""
    if not places:
        return "No variant is ranked, because none passes every case and has a time on every shape."
    best = places[0]
    name = _name(best)
    score = f"{wording.microseconds(best.score)} µs"
    caveat = " These are CPU times, which say nothing about a GPU." if view.on_cpu else ""
    if len(places) == 1:
        return f"{name} scores {score}. No other variant has a score.{caveat}"

    winners = [_name(place) for place in places if place.rank == 1]
    if len(winners) > 1:
        return f"{listing(winners)} tie for first place, at about {score}.{caveat}"
    rivals = [places[1]]
    rivals += [place for place in places[2:] if place.standing.variant == BASELINE]
    leads = [f"{times(rival.score / best.score)} as fast as {_name(rival)}" for rival in rivals]
    return f"{name} wins at {score}: {' and '.join(leads)}.{caveat}"


def _answer_for_mi355x(places: list[Place]) -> str:
    """Name the leaders among the variants that can run on an MI355X."""
    leaders = [_name(place) for place in places if place.rank == 1]
    verb = "tie" if len(leaders) > 1 else "leads"
    score = wording.microseconds(places[0].score)
    return f"Among the variants that can run on an MI355X, {listing(leaders)} {verb} at {score} µs."


def _chart(view: View, places: list[Place]) -> Chart[Bars]:
    """Return a bar for each score, with its interval and its ties."""
    bars = []
    for place in places:
        low, high = place.interval
        text = f"{wording.microseconds(place.score)} µs ({wording.span(low, high)})"
        if _shares_rank(place, places):
            text += f", tie for rank {place.rank}"
        elif place.tied_with:
            text += ", tie with the one above"
        colour = view.colours[place.standing.variant]
        bars.append(Bar(view.label(place.standing), colour, place.score / 1e3, text, (low / 1e3, high / 1e3)))
    caption = view.caption([place.standing for place in places], "Lower is better. Whiskers show the 95% interval.")
    name = wording.score_name(view.run.protocol.ranking_by)
    panel = Bars.from_zero("", f"{name} of {count(len(view.cases), 'shape')} (µs)", bars)
    return Chart(view.file("ranking"), f"{view.run.problem}: score by variant", caption, [panel])
