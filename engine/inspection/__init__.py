"""Shows a plan to its user: as a table, a graph, a picture, and in a profiler."""
