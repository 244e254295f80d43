"""Compiles with the PyTorch backend, and looks at the steps of the graphs that it was given."""

import torch

from cuelist._torch.backend import compile_graph
from cuelist._torch.partition import TorchStep


def compiled(function, graphs=None, *, fallback=False, **settings):
    """It does not need the entry point, which a checkout on PYTHONPATH lacks."""

    def backend(module, inputs):
        on_graph = [].append if graphs is None else graphs.append
        return compile_graph(module, inputs, options={"fallback": fallback}, on_graph=on_graph)

    return torch.compile(function, backend=backend, **settings)


def segment_counts(graphs):
    return [sum(not isinstance(step, TorchStep) for step in graph.steps) for graph in graphs]


def left_in_pytorch(graph):
    return [str(step.node.target) for step in graph.steps if isinstance(step, TorchStep)]
