"""An audit, or the judgement of two, for people and for CI. `summary` has the words, and each other module one form."""
