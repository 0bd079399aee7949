"""Follow times over many runs, and find where they changed."""
