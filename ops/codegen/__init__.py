"""Turns fused work into CUDA source and kernel parameters, or into NumPy calls."""
