"""Compiles with our PyTorch backend, and looks at what it made."""

import pytest
import torch

from cuelist._torch.backend import compile_graph


def compiled(model, graphs=None, dynamic=None, **options):
    """It does not need the entry point, which a checkout on PYTHONPATH lacks."""

    def backend(module, inputs):
        return compile_graph(
            module, inputs, options=options, on_graph=[].append if graphs is None else graphs.append
        )

    return torch.compile(model, backend=backend, dynamic=dynamic)


@pytest.fixture(autouse=True)
def fresh_compiler():
    """Import it into a module, and each test there starts with no compiled code and one seed."""
    torch.compiler.reset()
    torch.manual_seed(0)
