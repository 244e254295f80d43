"""Factorisations: our own kernels for small matrices, and a library for the rest."""
