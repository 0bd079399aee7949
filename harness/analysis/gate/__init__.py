"""The rules by which the gate judges a new run, NEW, against an earlier one, BASE."""
