"""The parts of ``numpy.lib`` that cuelist has."""

from cuelist.lib import stride_tricks

__all__ = ["stride_tricks"]
