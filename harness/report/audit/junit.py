"""An audit's summary as JUnit XML: a suite for each family, and a test for each configuration."""

from xml.etree.ElementTree import Element, SubElement

from harness.model.audit import AuditFinding, Configuration
from harness.report import difference_text
from harness.report.audit.summary import Summary, command_of, example_of
from harness.report.gate.junit import TAGS, add_case, document

_TAGS = {"pass": None, "accepted": "skipped", "fail": "failure", "unchecked": "error"}


def summary_junit(summary: Summary) -> str:
    """Return the XML document. It holds a failure or an error exactly when the exit code is not 0."""
    root = Element("testsuites", name="harness audit")
    text = "\n".join([summary.headline, summary.title, *summary.facts, *summary.notes])
    add_case(SubElement(root, "testsuite", name="audit"), "verdict", TAGS.get(summary.exit_code), text)
    suites: dict[str, Element] = {}

    def add(configuration: Configuration, name: str, tag: str | None, lines: list[str]) -> None:
        if configuration.family not in suites:
            suites[configuration.family] = SubElement(root, "testsuite", name=configuration.family)
        place = f"{configuration.file}:{configuration.line}"
        suite = suites[configuration.family]
        add_case(suite, name, tag, "\n".join([*lines, place, command_of(configuration)]))
        suite[-1].attrib.update(file=configuration.file, line=str(configuration.line))

    for configuration in summary.configurations:
        findings = sorted(configuration.findings, key=lambda finding: finding.accepted is not None)
        add(configuration, configuration.name, _TAGS[configuration.status], list(map(_line, findings)))
    for slowdown in summary.slowdowns:
        pair = slowdown.estimates
        assert pair.difference
        line = f"{pair.verdict} at {slowdown.shape}, as estimated: {difference_text.ratio_and_range(pair.difference)}"
        tag = TAGS.get(slowdown.exit_code, "skipped")
        add(slowdown.configuration, f"{pair.label} (estimate)", tag, [line])
    return document(root)


def _line(finding: AuditFinding) -> str:
    accepted = "" if finding.accepted is None else f" (accepted: {finding.accepted})"
    return "; ".join(filter(None, [f"{finding.kind}{accepted}: {finding.cause}", example_of(finding)]))
