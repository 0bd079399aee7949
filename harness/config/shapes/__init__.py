"""The ways to name shapes: lists, files, and the layers of a model."""
