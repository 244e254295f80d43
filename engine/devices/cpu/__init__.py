"""The CPU device: NumPy on a worker thread."""
