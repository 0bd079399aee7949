"""A judgement as JUnit XML: a suite for each variant, and a test for its outcome, each shape and its score."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from harness.analysis.gate.judgement import Judgement
from harness.analysis.gate.verdicts import VariantVerdict
from harness.analysis.stats.compare import Verdict
from harness.errors import Exit
from harness.report import difference_text
from harness.report.gate import text as verdict_text
from harness.terminal import plain

# The element that marks a test case as not passed, for each exit code but OK.
TAGS = {Exit.FAILED: "failure", Exit.NO_VERDICT: "error", Exit.BAD_INPUT: "error"}


def judgement_junit(judgement: Judgement) -> str:
    """Return the XML document. It holds a failure or an error exactly when the command's exit code is not 0."""
    root = Element("testsuites", name="harness gate")
    suite = SubElement(root, "testsuite", name="gate")
    properties = SubElement(suite, "properties")
    facts = {
        "setting": verdict_text.setting(judgement),
        "base": verdict_text.side_line(judgement.base),
        "new": verdict_text.side_line(judgement.new),
    }
    for name, value in facts.items():
        SubElement(properties, "property", name=name, value=value)
    text = "\n".join([verdict_text.headline(judgement), *judgement.obstacles, *judgement.notes])
    add_case(suite, "verdict", TAGS.get(judgement.exit_code), text)
    if not judgement.timed:
        add_case(suite, "time", "skipped", "no time was judged")
    for verdict in judgement.variants:
        _add_variant(SubElement(root, "testsuite", name=verdict.variant), verdict, judgement.gating)
    return document(root)


def error_junit(message: str, code: Exit, command: str = "gate") -> str:
    """Return the XML document for a command that stopped on an error."""
    root = Element("testsuites", name=f"harness {command}")
    suite = SubElement(root, "testsuite", name=command)
    add_case(suite, "verdict", TAGS[code], message)
    return document(root)


def _add_variant(suite: Element, verdict: VariantVerdict, gating: bool) -> None:
    failure_tag = TAGS.get(verdict.exit_code) if gating else None
    outcome_tag = failure_tag
    if not failure_tag and (verdict.accepted or verdict.outcome in ("never passed", "undecided")):
        outcome_tag = "skipped"
    lines = [verdict_text.about(verdict), *verdict_text.details(verdict)]
    add_case(suite, "outcome", outcome_tag, "\n".join(lines))

    changes = verdict.comparison.changes if verdict.comparison else []
    for change in changes:
        text = _named(verdict_text.COLUMNS, verdict_text.cells(change))
        add_case(suite, change.label, _shape_tag(change.verdict, verdict, failure_tag), text + _stand_in(verdict))
    for pair in verdict.estimates:
        text = _named(verdict_text.ESTIMATE_COLUMNS, difference_text.cells(pair))
        # An estimate that did not give the outcome fails nothing.
        tag = _shape_tag(pair.verdict, verdict, failure_tag if verdict.estimated else None)
        add_case(suite, f"{pair.label} (estimate)", tag, text + _stand_in(verdict))


def _stand_in(verdict: VariantVerdict) -> str:
    """Return the words that end a row whose figures are a stand-in's, or "" for any other row."""
    return f" ({verdict.fidelity})" if verdict.stand_in and verdict.fidelity else ""


def _named(columns: Sequence[str], cells: list[str]) -> str:
    """Return a table's row as text, with each cell that is not empty after its column's name."""
    return ", ".join(f"{column} {cell}" for column, cell in zip(columns, cells, strict=True) if cell)


def _shape_tag(of_shape: Verdict | None, verdict: VariantVerdict, failure_tag: str | None) -> str | None:
    """Return the element that marks one shape or the score, or None if it passes."""
    if of_shape in ("same", "faster"):
        return None
    if failure_tag and of_shape in ("slower", verdict.outcome):
        return failure_tag
    # This includes an undecided shape of a variant that is slower elsewhere, since that shape needed no more rounds.
    return "skipped"


def add_case(suite: Element, name: str, tag: str | None, text: str) -> None:
    """Add a test case. It passes if `tag` is None."""
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=name)
    if tag:
        first_line = text.partition("\n")[0]
        SubElement(case, tag, message=first_line).text = text
    else:
        SubElement(case, "system-out").text = text


def document(root: Element) -> str:
    """Add the counts of tests to the root and to each suite, and return the XML text."""
    counted_tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for group in (root, *root):
        for attribute, tag in counted_tags.items():
            group.set(attribute, str(len(group.findall(f".//{tag}"))))
    indent(root)
    # XML has no way to hold these characters, not even escaped.
    text = re.sub("[\ufffe\uffff]", "", plain(tostring(root, encoding="unicode")))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'
