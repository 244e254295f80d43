"""Temporary hub of new public names."""

__all__: list[str] = []
