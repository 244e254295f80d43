"""Softmax and the norms."""
