"""Copies a segment's operands into padded buffers before it runs, and its results out after it.

The same launch writes the numbers that differ from call to call, such as the true sizes. The padded
buffers lie in one block with the plan's temporaries. That block tends to have the same address in
every call, so the plan replays as a CUDA graph wherever PyTorch has put the tensors.
"""

import ctypes
import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from torch.fx import Node

from cuelist._torch.checks import BadValueError
from cuelist._torch.memory import allocator_on
from cuelist._torch.padding.axes import Axis, Padding, extent_of
from cuelist._torch.padding.box_copies import (
    Box,
    BoxAxis,
    BoxCopies,
    box_of_number,
    simplest_box,
)
from cuelist._torch.values import TORCH_DTYPES, Expression, Symbols
from cuelist.engine.devices.interface import Device, Runnable
from cuelist.engine.layout import ALIGNMENT, Layout, Shape, round_up
from cuelist.engine.passes.arena import ARENA_ALIGNMENT


class PaddedForm(NamedTuple):
    """How a tensor lies in a padded buffer. For a new tensor, `strides` are those it must get."""

    layout: Layout
    axes: tuple[Axis, ...]
    strides: tuple[Expression, ...] | None = None


class Transfer(NamedTuple):
    """The tensor of `node` is copied into or out of the plan's parameter with this number."""

    node: Node
    parameter: int
    form: PaddedForm


class Number(NamedTuple):
    """A number for a parameter. It is an expression of symbols, or a node's 0-d CPU tensor."""

    source: Expression | Node
    python_type: type
    parameter: int
    itemsize: int


class Transfers(NamedTuple):
    inbound: list[Transfer]
    numbers: list[Number]
    outbound: list[Transfer]


class _Prepared(NamedTuple):
    """What follows from the sizes of one call, and from the `geometry` of its tensors."""

    geometry: list[Any]
    copies_in: BoxCopies
    copies_out: BoxCopies
    is_copied: list[bool]  # for each inbound and then each outbound transfer
    new_tensors: list[tuple[Shape, Shape, Any] | None]  # shape, strides and type, for each outbound
    fillers: list[int]


class SegmentStaging:
    """The transfers of one segment.

    `sizes` has the bytes of each parameter that lives in the block. These are the plan's last ones.
    """

    def __init__(
        self, padding: Padding | None, transfers: Transfers, sizes: Mapping[int, int], start: int
    ) -> None:
        self._capacities = padding.capacities if padding else {}
        self._inbound, self._numbers, self._outbound = transfers
        self._sizes, self._offsets, self.end = sizes, [], start
        for size in sizes.values():
            self._offsets.append(round_up(self.end, ARENA_ALIGNMENT))
            self.end = self._offsets[-1] + size
        self._given = self._inbound + [t for t in self._outbound if t.form.strides is None]
        self._on_host = [(n, x) for n, x in enumerate(self._numbers) if isinstance(x.source, Node)]
        self.reads = [t.node for t in self._given] + [x.source for _, x in self._on_host]
        # The layers of a model repeat a few forms, and each is worked out once for new sizes.
        forms: dict[PaddedForm, int] = {}
        everything = self._inbound + self._outbound
        self._form_numbers = [forms.setdefault(t.form, len(forms)) for t in everything]
        parameters = [transfer.parameter for transfer in everything]
        self._has_own_buffer = [n in sizes and parameters.count(n) == 1 for n in parameters]

    def bind(
        self,
        values: dict[Node, Any],
        symbols: Symbols,
        addresses: list[int],
        block: int,
        device: Device,
    ) -> tuple[list[Runnable], list[Runnable]]:
        """Returns the launches that go before the plan, and those that go after it.

        It completes the plan's `addresses`, and adds the outbound tensors to `values`.
        """
        given = [values[transfer.node] for transfer in self._given]
        geometry = [(tensor.stride(), tensor.data_ptr() % ALIGNMENT) for tensor in given]
        prepared = symbols.derived.get(self)
        if not prepared or prepared.geometry != geometry:
            prepared = symbols.derived[self] = self._prepare(geometry, symbols)
        empty = allocator_on(device.label)
        for transfer, new in zip(self._outbound, prepared.new_tensors, strict=True):
            if new:
                values[transfer.node] = empty(*new)
        addresses += map(block.__add__, self._offsets)
        is_copied = iter(prepared.is_copied)

        def ends_of(transfers: Sequence[Transfer]) -> tuple[list[int], list[int]]:
            padded, exact = [], []
            for node, parameter, form in transfers:
                if next(is_copied):
                    padded.append(addresses[parameter] + form.layout.offset)
                    exact.append(values[node].data_ptr())
                else:
                    addresses[parameter] = values[node].data_ptr()
            return padded, exact

        targets, sources = ends_of(self._inbound)
        targets += [addresses[number.parameter] for number in self._numbers]
        fillers = prepared.fillers.copy()
        for place, number in self._on_host:
            bits = ctypes.string_at(values[number.source].data_ptr(), number.itemsize)
            fillers[place] = int.from_bytes(bits, "little", signed=True)
        before = prepared.copies_in.bind(device, targets, sources, fillers)
        sources, targets = ends_of(self._outbound)
        return before, prepared.copies_out.bind(device, targets, sources, [])

    def _prepare(self, geometry: list[Any], symbols: Symbols) -> _Prepared:
        given = iter(geometry)
        known: dict[Any, tuple[Box, bool, Any]] = {}
        boxes: tuple[list[Box], list[Box]] = [], []
        is_copied, new_tensors = [], []
        for place, (_, parameter, form) in enumerate(self._inbound + self._outbound):
            is_outbound = place >= len(self._inbound)
            own = next(given) if form.strides is None else None
            if (key := (self._form_numbers[place], is_outbound, own)) not in known:
                known[key] = self._copy_of(form, own, is_outbound, symbols)
            box, is_alike, new_tensor = known[key]
            # A tensor that fills its capacity can stand in for the padded buffer. One that is
            # updated cannot, since the plan may write it before it has read an alias of it.
            stands_in = (
                is_alike
                and self._has_own_buffer[place]
                and form.layout.span == (0, self._sizes[parameter])
                and not (is_outbound and own)
            )
            is_copied.append(not stands_in)
            boxes[is_outbound].extend([box] * (not stands_in))
            new_tensors += [new_tensor] * is_outbound
        boxes[0].extend(box_of_number(number.itemsize) for number in self._numbers)
        fillers = [_bits(number, symbols) for number in self._numbers]
        copies_in, copies_out = map(BoxCopies, boxes)
        return _Prepared(geometry, copies_in, copies_out, is_copied, new_tensors, fillers)

    def _copy_of(
        self, form: PaddedForm, own: Any, is_outbound: bool, symbols: Symbols
    ) -> tuple[Box, bool, Any]:
        """Returns the copy, whether it moves no element, and what to allocate for its target."""
        layout, itemsize = form.layout, form.layout.dtype.itemsize
        shape = tuple([symbols.evaluate(extent_of(axis)) for axis in form.axes])
        strides, misalignment = own or (tuple(map(symbols.evaluate, form.strides or ())), 0)
        box_axes = []
        for axis, padded_stride, exact_stride in zip(
            form.axes, layout.strides, strides, strict=True
        ):
            padded_step, exact_step = padded_stride * itemsize, exact_stride * itemsize
            for factor in reversed(axis):
                size = symbols.evaluate(factor)
                capacity = self._capacities.get(factor, size)
                if is_outbound:
                    box_axes.append(BoxAxis(size, size, exact_step, padded_step))
                elif padded_stride or not size:  # a broadcast axis has just one element to copy
                    box_axes.append(BoxAxis(capacity, size, padded_step, exact_step))
                padded_step, exact_step = padded_step * capacity, exact_step * size
        exact = Layout(layout.dtype, shape, strides, misalignment)
        is_alike = (shape, exact.strides_in_use, misalignment) == (
            layout.shape,
            layout.strides_in_use,
            0,
        )
        box = simplest_box(box_axes, itemsize, misalignment | layout.offset)
        return box, is_alike, None if own else (shape, strides, TORCH_DTYPES[layout.dtype])


def _bits(number: Number, symbols: Symbols) -> int:
    """Returns a number's bytes as a signed word. Those of a tensor are read at each call."""
    if isinstance(number.source, Node):
        return 0
    value = symbols.evaluate(number.source, number.python_type)
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise BadValueError(f"{value} does not fit in int64. Pass it as a float or in a tensor.")
    return int(
        struct.unpack("q", struct.pack("d", value))[0] if isinstance(value, float) else value
    )
