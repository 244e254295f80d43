"""The generic kernels of the quick planner, and their counterparts in NumPy."""
