"""Fetch the parts of AMD's aiter that run without ROCm."""
