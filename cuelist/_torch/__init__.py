"""The backend of torch.compile. Only this package imports PyTorch.

To follow a model through it, read `backend`, `graph`, `partition_cache`, `partitioner`, `lowering`
and `segment`, in that order. `padding` adds sizes that vary. docs/architecture.md lists the passes
that rewrite a graph before it is lowered.
"""
