"""Check and time a variant on each save, against its last good version."""
