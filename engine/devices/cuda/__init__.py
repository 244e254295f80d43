"""The CUDA device. Only this package imports the CUDA bindings."""
