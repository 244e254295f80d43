"""Gives inputs that have the same shape the same symbols.

Dynamo makes a symbol for each varying size of each input, so the keys and values of a decoder's 16
layers have 32 lengths. With one symbol, all layers share their masks and each call has one length
to look up. The price is a guard: if the sizes ever differ, Dynamo traces the function once more.
"""

from collections import defaultdict
from typing import Any

import torch
from torch.fx import GraphModule

LEAST_GROUP = 4  # fewer inputs may be alike by chance, and there is little to gain from them


def unify_equal_sizes(module: GraphModule) -> None:
    groups: dict[Any, list[Any]] = defaultdict(list)
    for node in module.graph.find_nodes(op="placeholder"):
        fake = node.meta.get("example_value")
        if isinstance(fake, torch.Tensor) and not fake.is_nested:
            shape = tuple(map(_as_traced, fake.shape))
            if (True, None) not in shape and any(varies for varies, _ in shape):
                groups[fake.dtype, shape].append(fake)
    for first, *others in groups.values():
        for other in others if len(others) + 1 >= LEAST_GROUP else ():
            for one, another in zip(first.shape, other.shape, strict=True):
                torch._check(one == another)


def _as_traced(size: Any) -> tuple[bool, int | None]:
    """Returns whether a size is symbolic, and its value in the traced call if it has one."""
    return (True, size.node.hint) if isinstance(size, torch.SymInt) else (False, size)
