"""The ways to run a product on a GPU, each with an estimate of its time."""
