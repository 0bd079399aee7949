"""Render the page's templates. Every value is escaped, so users' text stays text."""

import base64
import hashlib
from functools import cache
from pathlib import Path

import jinja2
from markupsafe import Markup

from harness import __version__
from harness.analysis.stats.score import ranked_time
from harness.model.early_stops import early_stops
from harness.model.records import case_label
from harness.report import aiter_text, breakdown_text, estimate_text, history_text, sweep_text, wording
from harness.report.charts.panels import key_drawing
from harness.report.html.advice import command_line, next_steps
from harness.report.html.sections.breakdown import GROUP_COLOURS
from harness.report.html.sections.facts import facts
from harness.report.html.sections.shapes import SHADES, shade
from harness.report.html.sections.verdicts import shortened
from harness.report.html.sections.wrong_map import wrong_pictures
from harness.terminal import plain

TEMPLATES = Path(__file__).parent / "templates"
GENERATOR = "mxfp4-harness"


def render(template: str = "page.html", **context: object) -> str:
    """Return the page as one string, with its style sheet and its script inside."""
    style = (TEMPLATES / "page.css").read_text(encoding="utf-8")
    script = (TEMPLATES / "page.js").read_text(encoding="utf-8")
    # The page's content security policy lets only the script with this digest run, and lets nothing be fetched.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = _environment().get_template(template)
    return page.render(style=Markup(style), script=Markup(script), script_digest=digest, **context)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_without_control_characters,
    )
    environment.filters.update(
        us=wording.microseconds,
        figure=wording.figure,
        duration=wording.duration,
        shape_header=_shape_header,
        sentence=wording.capitalised,
        times=wording.times,
        percent=wording.percent,
        shape=case_label,
        command_line=command_line,
        svg_points=_svg_points,
    )
    environment.globals.update(
        generator=GENERATOR,
        version=__version__,
        wording=wording,
        key_drawing=key_drawing,
        shades=SHADES,
        early_stops=early_stops,
        facts=facts,
        next_steps=next_steps,
        ranked_time=ranked_time,
        shade=shade,
        shortened=shortened,
        wrong_pictures=wrong_pictures,
        history_text=history_text,
        aiter_text=aiter_text,
        sweep_text=sweep_text,
        estimate_text=estimate_text,
        breakdown_text=breakdown_text,
        group_colours=GROUP_COLOURS,
    )
    return environment


def _without_control_characters(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return plain(value)
    return value


def _shape_header(label: str) -> Markup:
    """Let a label such as 16x2112x7168 break before its last dimension, and any other label after its commas.

    The name of a layer gets a line of its own.
    """
    layer, _, shape = label.rpartition(" ")
    if layer and "=" not in label:
        return Markup("{}<br>{}").format(plain(layer), _shape_header(shape))
    if not label[:1].isdigit():
        return Markup(",<wbr>").join(plain(label).split(","))
    return Markup("<wbr>x").join(label.rsplit("x", 1))


def _svg_points(points: list[tuple[float, float]]) -> str:
    """Write points as the `points` attribute of a polyline or a polygon, in few digits."""
    return " ".join(f"{round(x, 1):g},{y:.0f}" for x, y in points)
