"""Adds values at indices that may repeat, with the same bits on every run."""
