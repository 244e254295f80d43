"""Indexing, with indices on the host or on the device."""
