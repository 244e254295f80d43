"""Attention and whole transformers, with random weights, against PyTorch."""
