"""Users' own CUDA kernels."""
