"""Stable sorts, and binary search."""
