"""The ways to run attention on a GPU."""
