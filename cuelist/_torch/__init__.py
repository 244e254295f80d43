"""The backend of torch.compile. Only this package imports PyTorch."""
