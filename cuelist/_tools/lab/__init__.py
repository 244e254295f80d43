"""The classic BLAS exercise: one product by several methods, each checked and then timed."""
