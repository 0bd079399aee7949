"""Check the labels and notes that users give to versions."""

from collections.abc import Iterable

from harness.config.workspace import NAME_RULE, is_name
from harness.errors import UsageError
from harness.model.records import Note
from harness.terminal import plain

# The longest label and the longest note, in characters.
MAX_LABEL = 80
MAX_NOTE = 10_000
RESERVED = ("latest", "best", "current")


def is_label(text: str) -> bool:
    """Return whether the text may be a label.

    Commands accept a label wherever they accept a run, a file or `RUN:variant`, so it must not look like any of those.
    """
    like_a_file = "/" in text or text.lower().endswith((".json", ".py"))
    return is_name(text) and len(text) <= MAX_LABEL and not like_a_file and text.lower() not in RESERVED


def checked_label(label: str | None) -> str | None:
    """Return the label unchanged, or raise UsageError if it is not allowed."""
    if label is not None and not is_label(label):
        raise UsageError(
            f"--label: {NAME_RULE}. A label has at most {MAX_LABEL} characters and no slash, does not end in .py or "
            f".json, and is none of {', '.join(RESERVED)}."
        )
    return label


def checked_notes(texts: str | Iterable[str] | None, variant: str | None = None) -> list[Note]:
    """Return a note for each text, or raise UsageError if one is empty or too long."""
    if isinstance(texts, str):
        texts = [texts]
    notes = [Note(text=plain(text).strip(), variant=variant) for text in texts or ()]
    if not all(0 < len(note.text) <= MAX_NOTE for note in notes):
        raise UsageError(f"A note must have 1 to {MAX_NOTE:,} characters.")
    return notes
