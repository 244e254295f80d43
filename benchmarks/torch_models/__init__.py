"""Unchanged models from transformers under torch.compile: our backend against Inductor."""
