"""Copies many tensors into or out of their padding with one launch, whatever their sizes.

A copy writes a box of elements. Those within a smaller box come from the source, and the rest get a
filler. All its sizes, strides and addresses are parameters of the launch, so new sizes need neither
a plan nor a kernel. A copy with no source writes a number to the device.
"""

from collections.abc import Sequence
from functools import cache
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.devices.host_memory import array_at
from cuelist.engine.devices.interface import Device, Executable, Runnable
from cuelist.engine.ir.launch import Frame, HostCall, KernelCall, ScalarWord
from cuelist.engine.ir.schedule import Launch, Schedule
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ALIGNMENT, Layout, ceil_div
from cuelist.ops.codegen.kernel_source import Config, kernel_call
from cuelist.ops.codegen.parameters import Value

NAME = "copy_boxes"
COPIES, USUAL_RANK = 40, 4  # for each launch; and for each copy, unless one needs more
THREADS, ITEMS, BLOCKS_PER_SM = 256, 4, 4
# Any bits would give right results. But the padding affects how a product scales its tiles, so it
# must be the same at every call for the last bits to be. Tests fill it with NaN.
PADDING_WORD = 0

# The words that start a copy, as in `Copy` in kernels_cu/common/copy_boxes.cu. Its axes follow.
TARGET, SOURCE, FILLER, UNIT_BYTES, COUNT, END_CHUNK, HEADER_WORDS = range(7)


class BoxAxis(NamedTuple):
    """Of the `written` elements, the first `read` come from the source. Strides are in bytes."""

    written: int
    read: int
    target_stride: int
    source_stride: int


class Box(NamedTuple):
    """One copy without its addresses. The axes start at the innermost."""

    unit_bytes: int
    axes: tuple[BoxAxis, ...]


def simplest_box(axes: Sequence[BoxAxis], itemsize: int, misalignment: int) -> Box:
    """Merges the axes that are contiguous on both sides, and moves the widest units that fit."""
    merged = [BoxAxis(itemsize, itemsize, 1, 1)]
    for axis in sorted(axes, key=lambda axis: axis.target_stride):
        count, read, target_stride, source_stride = merged[-1]
        is_adjacent = axis[2:] == (count * target_stride, count * source_stride)
        if is_adjacent and read == count:
            merged[-1] = BoxAxis(count * axis.written, count * axis.read, *merged[-1][2:])
        elif axis[:2] != (1, 1):
            merged.append(axis)
    (count, read, _, _), *outer = merged
    unit = gcd(ALIGNMENT, misalignment, count, read, *[s for axis in outer for s in axis[2:]])
    inner = [BoxAxis(count // unit, read // unit, unit, unit)] * (count != unit or not outer)
    return Box(unit, (*inner, *outer))


def box_of_number(itemsize: int) -> Box:
    return Box(itemsize, (BoxAxis(1, 0, 0, 0),))


class BoxCopies:
    """Some copies, ready for their addresses."""

    def __init__(self, boxes: Sequence[Box]) -> None:
        self._count = len(boxes)
        self._rank = max([USUAL_RANK, *[len(box.axes) for box in boxes]])
        rows = {box: self._row(box) for box in set(boxes)}
        self._words = np.zeros(
            (ceil_div(len(boxes), COPIES) * COPIES, _width(self._rank)), np.int64
        )
        if boxes:
            self._words[: len(boxes)] = [rows[box] for box in boxes]
        chunks = ceil_div(self._words[:, COUNT], THREADS * ITEMS)  # type: ignore[arg-type]
        self._words[:, END_CHUNK] = np.reshape(chunks, (-1, COPIES)).cumsum(1).ravel()

    def bind(
        self, device: Device, targets: Sequence[int], sources: Sequence[int], fillers: Sequence[int]
    ) -> list[Runnable]:
        """The last copies are those of numbers, which have `fillers` in place of `sources`."""
        if not self._count:
            return []
        words, executable = self._words.copy(), _executable(device, self._rank)
        words[: self._count, TARGET] = targets
        words[: len(sources), SOURCE] = sources
        words[len(sources) : self._count, FILLER] = fillers
        return [
            executable.bind([0], words[first : first + COPIES].tobytes())
            for first in range(0, self._count, COPIES)
        ]

    def _row(self, box: Box) -> list[int]:
        axes = [*box.axes, *[BoxAxis(1, 1, 0, 0)] * (self._rank - len(box.axes))]
        header = [0] * HEADER_WORDS
        header[FILLER] = PADDING_WORD
        header[UNIT_BYTES], header[COUNT] = box.unit_bytes, prod(axis.written for axis in axes)
        return header + [word for axis in axes for word in axis]


def _width(rank: int) -> int:
    return HEADER_WORDS + rank * len(BoxAxis._fields)


def copy_call(target: Target, rank: int) -> KernelCall:
    """Returns the launch, whose words are the scalars of each start."""
    config: Config = {"COPIES": COPIES, "RANK": rank, "THREADS": THREADS, "ITEMS": ITEMS}
    words: list[Value] = [ScalarWord(n, dtypes.int64) for n in range(COPIES * _width(rank))]
    blocks = target.sm_count * BLOCKS_PER_SM
    return kernel_call(
        NAME, "common/copy_boxes.cu", config, {"words": words}, blocks=blocks, block=THREADS
    )


@cache
def _executable(device: Device, rank: int) -> Executable:
    target = device.target
    work = HostCall(lambda f: _copy_in_numpy(f, rank)) if target.is_cpu else copy_call(target, rank)
    return device.load(Schedule((Launch(NAME, work, (), (), 0),), ((),), (), {}, 0))


def _copy_in_numpy(frame: Frame, rank: int) -> None:
    for first in range(0, COPIES * _width(rank), _width(rank)):
        if not frame.scalar(first + COUNT, dtypes.int64):
            continue
        words = [int(frame.scalar(first + n, dtypes.int64)) for n in range(_width(rank))]
        unit, axes = words[UNIT_BYTES], np.reshape(words[HEADER_WORDS:], (rank, -1))
        written, read, target_strides, source_strides = map(tuple, axes.T.tolist())
        target = array_at(
            words[TARGET], Layout(dtypes.uint8, (*written, unit), (*target_strides, 1))
        )
        if written != read:
            target[...] = np.array([words[FILLER]] * 2, np.int64).view(np.uint8)[:unit]
        if prod(read):
            source = Layout(dtypes.uint8, (*read, unit), (*source_strides, 1))
            target[*map(slice, read)] = array_at(words[SOURCE], source)
