"""The workflows that read stored runs: histories, versions, their notes and sources, and comparisons."""
