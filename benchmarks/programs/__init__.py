"""Ordinary array programs, against the better of a PyTorch CUDA graph and `jax.jit`."""
