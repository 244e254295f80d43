"""Allocates the tensors that a segment returns.

Most get memory of their own. But the values that a forward pass only saves for its backward pass
share one block. Hundreds of separate tensors would get other addresses from PyTorch's allocator at
every step, and a plan can replay as a CUDA graph only on addresses that it has seen before.
"""

from collections.abc import Sequence
from functools import partial
from itertools import starmap
from typing import Any, NamedTuple

import torch
from torch._C._dynamo.guards import _reinterpret_tensor  # type: ignore[attr-defined, unused-ignore]
from torch.fx import GraphModule, Node

from cuelist._torch.memory import Allocator
from cuelist._torch.values import TORCH_DTYPES
from cuelist.engine.layout import Layout, round_up
from cuelist.engine.passes.arena import ARENA_ALIGNMENT

# The key in a node's `meta` which says that the graph returns it only for the backward pass.
IS_ONLY_SAVED = "is_only_saved"


def mark_saved(forward: GraphModule, backward: GraphModule) -> None:
    """Marks the results of the forward graph that the user never sees."""
    # These operators count from the start of a tensor's memory, so they need it to themselves.
    if any("as_strided" in str(node.target) for node in backward.graph.nodes):
        return
    names = {node.name for node in backward.graph.find_nodes(op="placeholder")}
    results = [node for node in forward.graph.output_node().args[0] if isinstance(node, Node)]
    for node in results:
        if node.name in names and results.count(node) == 1:
            node.meta[IS_ONLY_SAVED] = True


class SegmentOutput(NamedTuple):
    """A value that later steps need, as a view of the parameter with this number."""

    node: Node
    parameter: int
    layout: Layout


class Results:
    """A plan's parameters are its inputs, then its `own` buffers, and then its `shared` ones.

    `offsets` says how far past its parameter's address each input starts. Sizes are in bytes.
    """

    def __init__(
        self,
        outputs: Sequence[SegmentOutput],
        offsets: Sequence[int],
        own: Sequence[int],
        shared: Sequence[int],
    ) -> None:
        first_own, first_shared = len(offsets), len(offsets) + len(own)
        storages = [_storage_of(n, size, outputs) for n, size in enumerate(own, first_own)]
        self._storages = [(x.shape, x.strides, TORCH_DTYPES[x.dtype]) for x in storages]
        self._starts, self._block_bytes = [], 0
        for size in shared:
            self._starts.append(self._block_bytes)
            self._block_bytes += round_up(size, ARENA_ALIGNMENT)
        self._whole: list[tuple[Node, int]] = []
        self._views: list[SegmentOutput] = []
        self._parts: dict[Any, dict[Node, tuple[Any, Any, int]]] = {}  # of the block, by type
        for node, number, layout in outputs:
            if number >= first_shared:
                start = (self._starts[number - first_shared] + layout.offset) * bool(layout.size)
                part = layout.shape, layout.strides, start // layout.dtype.itemsize
                self._parts.setdefault(TORCH_DTYPES[layout.dtype], {})[node] = part
            elif number >= first_own and layout is storages[number - first_own]:
                self._whole.append((node, number))
            else:
                start = offsets[number] if number < first_own else 0
                self._views.append(SegmentOutput(node, number, layout.shifted(-start)))

    def allocate(self, tensors: list[Any], addresses: list[int], empty: Allocator) -> None:
        """Appends the new tensors to those of the inputs, and likewise their addresses."""
        new = list(starmap(empty, self._storages))
        tensors += new
        addresses += map(torch.Tensor.data_ptr, new)
        if self._starts:
            tensors.append(block := empty((self._block_bytes,), (1,), torch.uint8))
            addresses += map(block.data_ptr().__add__, self._starts)

    def store(self, tensors: list[Any], values: dict[Node, Any]) -> None:
        """Gives each node its tensor."""
        for node, number in self._whole:
            values[node] = tensors[number]
        for node, number, layout in self._views:
            values[node] = _view_of(tensors[number], layout)
        for dtype, parts in self._parts.items():
            part_of_block = partial(_reinterpret_tensor, tensors[-1].view(dtype))
            values.update(zip(parts, starmap(part_of_block, parts.values()), strict=True))


def _storage_of(number: int, nbytes: int, outputs: Sequence[SegmentOutput]) -> Layout:
    """A result's own layout if one fills the buffer, so that it needs no view."""
    layouts = [output.layout for output in outputs if output.parameter == number]
    flat = Layout(layouts[0].dtype, (nbytes // layouts[0].dtype.itemsize,), (1,))
    return next((layout for layout in layouts if layout.span == (0, nbytes)), flat)


def _view_of(base: Any, layout: Layout) -> Any:
    """The layout's offset counts from the first element of `base`."""
    shift = layout.offset // layout.dtype.itemsize if layout.size else 0
    view = base.detach().as_strided(layout.shape, layout.strides, base.storage_offset() + shift)
    return view.detach()  # or autograd would take it for a view made inside a custom function
