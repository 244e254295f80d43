"""Matrices made from the host's data, or from a rule."""
