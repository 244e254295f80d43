"""The ways to run attention on a GPU. Each module's `candidates` yields its routes, best first.

`fma` is the simplest. `tensor_cores` serves many queries, and `decode` serves few.
"""
