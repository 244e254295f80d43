"""Checks and times the products of the matrix tutorial."""
