"""Attention as one operation, which never stores the scores."""
