"""The parts of `cuelist.torch.explain`: they watch one call of a model, and then undo it."""
