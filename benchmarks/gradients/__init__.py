"""Gradients and a training step, against the better of a PyTorch CUDA graph and `jax.jit`."""
