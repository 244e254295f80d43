"""Chooses which of PyTorch's operators are taken apart into simpler ones while it traces."""

from functools import cache
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions, remove_decompositions

from cuelist._torch import (  # noqa: F401 (they fill the tables)
    dropout,
    lowering,
    optimizers,
    pooling,
)
from cuelist._torch.table import DECOMPOSITIONS, entry_for

# Beyond PyTorch's core set: what would otherwise stay in PyTorch, and cut a plan in two.
ALSO_DECOMPOSED = """_native_batch_norm_legit _native_batch_norm_legit_functional
    _native_batch_norm_legit_no_training native_batch_norm native_batch_norm_backward
    native_group_norm linalg_vector_norm leaky_relu hardtanh elu"""
# The decomposition of linspace rounds otherwise than eager, and is then off by one when cast to
# integers. Those of unpooling let bad indices pass. That of bernoulli draws other values.
NEVER_DECOMPOSED = "linspace max_unpool2d max_unpool3d bernoulli"


@cache
def decompositions() -> dict[Any, Any]:
    """Attention stays whole, so that its forward and backward passes agree on what is saved."""
    extra = get_decompositions(_named(ALSO_DECOMPOSED))
    rules = {**core_aten_decompositions(), **extra}
    remove_decompositions(rules, _named(NEVER_DECOMPOSED))
    return {
        overload: rule
        for overload, rule in rules.items()
        if not entry_for(overload) and not overload.is_view and "scaled_dot" not in str(overload)
    } | DECOMPOSITIONS


def _named(names: str) -> list[Any]:
    return [getattr(torch.ops.aten, name) for name in names.split()]
