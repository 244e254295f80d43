"""Fourier transforms, through NumPy on the CPU and cuFFT on a GPU.

Read `stages`, which splits a transform into calls that cuFFT can take, and then `record`,
`operation` and `cuda`. `scale` is the normalisation.
"""
