"""How the source of each variant differs between two runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.analysis.history.source_diff import changed_lines, unified
from harness.model.records import Run
from harness.report.history_text import lines_changed
from harness.store.sources import find_source

# There are limits for each variant and for the whole page, so that forty rewritten files still give a small page.
MAX_LINES = 400
MAX_TOTAL_LINES = 3000
MAX_LINE_LENGTH = 400
_KINDS = {"+": "added", "-": "removed", "@": "hunk"}


@dataclass(frozen=True)
class Diff:
    variant: str
    summary: str
    lines: list[tuple[str, str]]  # the kind and the text of each line
    left_out: int = 0  # the number of lines past the limit


def source_diffs(base: Run, new: Run, folders: Sequence[Path]) -> list[Diff]:
    """Return a diff for each variant of both runs whose source changed."""
    old_digests = _digests(base)
    changed = []
    for variant, new_digest in _digests(new).items():
        old_digest = old_digests.get(variant)
        if old_digest and new_digest and old_digest != new_digest:
            changed.append((variant, old_digest, new_digest))
    if not changed:
        return []
    max_lines = min(MAX_LINES, MAX_TOTAL_LINES // len(changed))
    return [diff_of(variant, old_digest, new_digest, folders, max_lines) for variant, old_digest, new_digest in changed]


def diff_of(variant: str, old_digest: str, new_digest: str, folders: Sequence[Path], max_lines: int) -> Diff:
    """Return the diff between two stored sources, which are named by their hashes."""
    if old_digest == new_digest:
        return Diff(variant, "other tuned parameters", [])
    old = _source(old_digest, folders)
    new = _source(new_digest, folders)
    if old is None or new is None:
        return Diff(variant, "changed, but results/sources lacks one of the two versions", [])

    text = unified(old, new, "BASE", "NEW").removesuffix("\n")
    body = text.split("\n")[2:]  # The first two lines name the files.
    if not body:
        return Diff(variant, "changed only in line endings or encoding", [])
    lines = [(_KINDS.get(line[:1], "kept"), _shortened(line)) for line in body[:max_lines]]
    return Diff(variant, f"{lines_changed(changed_lines(old, new))} lines", lines, len(body) - len(lines))


def _digests(run: Run) -> dict[str, str | None]:
    """Return the hash of each variant's source."""
    digests = {result.variant: result.source_sha256 for result in run.results}
    digests.update({score.variant: score.source_sha256 for score in run.scores})
    return digests


def _source(digest: str, folders: Sequence[Path]) -> bytes | None:
    for folder in folders:
        source = find_source(folder, digest)
        if source is not None:
            return source
    return None


def _shortened(line: str) -> str:
    return line if len(line) <= MAX_LINE_LENGTH else f"{line[:MAX_LINE_LENGTH]}…"
