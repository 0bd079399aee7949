"""Imitations of aiter's kernels, for where the real ones are absent or cannot run."""
