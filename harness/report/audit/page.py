"""An audit's summary as a self-contained page."""

from harness.report.audit.summary import Summary
from harness.report.html.page import Page
from harness.report.html.rendering import render


def summary_page(summary: Summary) -> Page:
    return Page(render("audit.html", summary=summary), drawn_charts={})
