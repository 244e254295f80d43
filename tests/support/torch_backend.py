"""Compiles with our PyTorch backend, and looks at what it made."""

import torch

from cuelist._torch.backend import compile_graph


def compiled(model, graphs=None, dynamic=None, **options):
    """It does not need the entry point, which a checkout on PYTHONPATH lacks."""

    def backend(module, inputs):
        return compile_graph(
            module, inputs, options=options, on_graph=[].append if graphs is None else graphs.append
        )

    return torch.compile(model, backend=backend, dynamic=dynamic)
