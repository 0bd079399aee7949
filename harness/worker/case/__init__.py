"""One variant on one case: its calls, their checks, its samples and its result."""
