"""The colours of verdicts in the terminal."""

VERDICT_STYLES = {"slower": "bold red", "faster": "green", "undecided": "yellow", "same": ""}
