"""Groups commands into loop nests and epilogues."""
