"""Lays out the parameters of a schedule's kernels, and fills in addresses and scalars."""

from __future__ import annotations

import ctypes
import itertools
from array import array
from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from cuda.bindings import driver as cu

from cuelist.engine.dtypes import Array
from cuelist.engine.errors import DeviceError
from cuelist.engine.ir.chain import Chain
from cuelist.engine.ir.launch import KernelCall, ScalarWord, TensorMap, Word
from cuelist.engine.ir.operation import Region
from cuelist.engine.ir.schedule import Schedule
from cuelist.engine.layout import Layout

REPORT_BYTES = 24  # struct Failure in kernels_cu/common/failure.cuh
TENSOR_MAP_WORDS, TENSOR_MAP_ALIGNMENT = 16, 128
STRUCT_PADDING_WORDS = 16  # a struct that holds a tensor map is padded to the map's alignment


class Arguments(NamedTuple):
    """`tables` has the address of each launch's list of parameters. `memory` holds them."""

    tables: list[int]
    memory: Array


class AddressUses(NamedTuple):
    pointers: list[tuple[int, int]]  # a word, and the offset that is added to the address there
    maps: list[int]  # the numbers of tensor maps
    launches: set[int]


class Parameters:
    """The words of some launches' parameters, and the places in them that each start fills in."""

    def __init__(self) -> None:
        self.words: list[int] = []
        self.starts: list[int] = []  # the first word of each parameter
        self.first_parameters: list[int] = []  # of each launch
        self.addresses: list[tuple[int, int]] = []  # a word, and the number of its address
        self.scalars: list[tuple[int, int]] = []  # a word, and the number of its scalar
        self.failures: list[int] = []  # the words that say where to report a failure
        self.maps: list[tuple[int, int, int, TensorMap]] = []  # the word, address, offset and map

    @staticmethod
    def of(schedule: Schedule, failure_address: int) -> Parameters:
        made, places = Parameters(), schedule.places()
        for launch in schedule.launches:
            made.first_parameters.append(len(made.starts))
            for parameter in launch.work.parameters if isinstance(launch.work, KernelCall) else ():
                made.starts.append(len(made.words))
                for word in parameter:
                    made._add(word, places, failure_address)
        return made

    @staticmethod
    def of_chain(chain: Chain, parts: Sequence[Parameters]) -> Parameters:
        """`parts` has those of each call's schedule."""
        made, addresses, scalars = Parameters(), 0, 0
        words = made.words
        for position, (call, part) in enumerate(zip(chain.calls, parts, strict=True)):
            at = end = len(words)
            words += part.words
            for word in part.failures:
                words[at + word] += REPORT_BYTES * chain.sites.get(position, 0)
            for _, sizes in call.sizes:  # each launch has one parameter, which ends with its sizes
                end += len(part.words) // len(call.sizes)
                words[end - len(sizes) : end] = sizes
            for first in part.first_parameters:
                made.first_parameters.append(len(made.starts) + first)
            for start in part.starts:
                made.starts.append(at + start)
            for word, number in part.addresses:
                made.addresses.append((at + word, addresses + number))
            for word, number in part.scalars:
                made.scalars.append((at + word, scalars + number))
            for word, number, offset, spec in part.maps:
                made.maps.append((at + word, addresses + number, offset, spec))
            addresses += len(call.schedule.bound_slots) + 1
            scalars += chain.scalar_counts[position]
        return made

    def _add(self, word: Word, places: dict[int, tuple[int, int]], failure_address: int) -> None:
        words = self.words
        if isinstance(word, int):
            words.append(word)
        elif isinstance(word, Region):
            number, offset = places[word.slot]
            self.addresses.append((len(words), number))
            words.append(offset + word.layout.offset)
        elif isinstance(word, ScalarWord):
            self.scalars.append((len(words), word.number))
            words.append(0)
        elif isinstance(word, TensorMap):
            number, offset = places[word.region.slot]
            self.maps.append((len(words), number, offset + word.region.layout.offset, word))
            words += [0] * TENSOR_MAP_WORDS
        else:
            self.failures.append(len(words))
            words.append(failure_address)


class Template:
    """All the words of all launches in one array, so that filling it is a few NumPy calls.

    The lists of parameters follow the words, and point into the same array.
    """

    def __init__(self, parameters: Parameters) -> None:
        lists = len(parameters.words) + STRUCT_PADDING_WORDS
        pointers = [8 * start for start in parameters.starts]
        words = [*parameters.words, *[0] * STRUCT_PADDING_WORDS, *pointers, 0]
        self._blank = np.frombuffer(array("q", words), np.int64)  # twice as quick as np.array
        self._table_offsets = [8 * (lists + first) for first in parameters.first_parameters]
        own = [(lists + number, -1) for number in range(len(pointers))]  # the array's own address
        self._address_at, self._address_of = _columns(parameters.addresses + own)
        self._scalar_at, self._scalar_of = _columns(parameters.scalars)
        self._maps = _TensorMaps(parameters.maps) if parameters.maps else None
        self._parameter_starts = parameters.starts
        self._first_parameters = parameters.first_parameters

    @cached_property
    def uses(self) -> dict[int, AddressUses]:
        """Where each address goes, by its number."""
        found: dict[int, AddressUses] = defaultdict(lambda: AddressUses([], [], set()))

        def uses_at(word: int, number: int) -> AddressUses:
            parameter = bisect(self._parameter_starts, word) - 1
            found[number].launches.add(bisect(self._first_parameters, parameter) - 1)
            return found[number]

        for word, number in zip(self._address_at.tolist(), self._address_of.tolist(), strict=True):
            if number >= 0:
                uses_at(word, number).pointers.append((word, int(self._blank[word])))
        for place, (word, number, _, _) in enumerate(self._maps.maps if self._maps else ()):
            uses_at(word, number).maps.append(place)
        return found

    def refill(self, arguments: Arguments, addresses: Sequence[int], moved: Sequence[int]) -> None:
        """Rewrites the addresses with the `moved` numbers. For a few, it is quicker than `fill`."""
        words = arguments.memory.data
        for number in moved:
            pointers, maps, _ = self.uses[number]
            for word, offset in pointers:
                words[word] = addresses[number] + offset
            if maps and self._maps:
                self._maps.refill(words, addresses[number], maps)

    def fill(self, addresses: Sequence[int], scalars: bytes) -> Arguments:
        words = self._blank.copy()
        own = ctypes.addressof(ctypes.c_char.from_buffer(words.data))  # `words.ctypes` is slow
        words[self._address_at] += np.frombuffer(array("q", [*addresses, own]), np.int64)[
            self._address_of
        ]
        if scalars:
            words[self._scalar_at] = np.frombuffer(scalars, np.int64)[self._scalar_of]
        if self._maps:
            self._maps.fill(words, addresses)
        return Arguments([own + offset for offset in self._table_offsets], words)


class _TensorMaps:
    """The tensor maps of some launches. They are encoded once, and later only given new addresses.

    A training step has hundreds, and encoding them would take longer than launching its kernels.
    """

    def __init__(self, maps: Sequence[tuple[int, int, int, TensorMap]]) -> None:
        self.maps = maps
        self._encoded: Array | None = None

    def fill(self, words: Array, addresses: Sequence[int]) -> None:
        starts = [addresses[number] + offset for _, number, offset, _ in self.maps]
        if self._encoded is None:
            spare = np.empty((len(starts) + 1) * TENSOR_MAP_WORDS, np.int64)
            skipped = -spare.ctypes.data % TENSOR_MAP_ALIGNMENT // spare.itemsize
            encoded = spare[skipped : skipped - TENSOR_MAP_WORDS].reshape(len(starts), -1)
            for row, start, (at, _, _, spec) in zip(encoded, starts, self.maps, strict=True):
                row[:] = _encode(start, spec.region.layout, spec.box, spec.swizzle_bytes)
                words[at : at + TENSOR_MAP_WORDS] = row
            self._encoded = encoded
            return
        _check_replaced(max(map(cu.cuTensorMapReplaceAddress, self._handles, starts)))
        words[self._places] = self._encoded

    def refill(self, words: Any, address: int, numbers: Sequence[int]) -> None:
        """Gives the maps with these numbers a new address, in a memoryview of filled words."""
        assert self._encoded is not None
        for number in numbers:
            at, _, offset, _ = self.maps[number]
            _check_replaced(cu.cuTensorMapReplaceAddress(self._handles[number], address + offset))
            words[at : at + TENSOR_MAP_WORDS] = self._encoded[number].data

    @cached_property
    def _handles(self) -> list[Any]:
        assert self._encoded is not None
        return [cu.CUtensorMap(_ptr=row.ctypes.data) for row in self._encoded]

    @cached_property
    def _places(self) -> Array:
        return np.add.outer([at for at, *_ in self.maps], np.arange(TENSOR_MAP_WORDS))


def _check_replaced(outcome: tuple[Any, ...]) -> None:
    if status := outcome[0]:
        raise DeviceError(f"The driver refused an address for a tensor map: {status.name}.")


def _columns(pairs: Sequence[tuple[int, int]]) -> tuple[Array, Array]:
    numbers = np.fromiter(itertools.chain.from_iterable(pairs), np.intp, 2 * len(pairs))
    return numbers[::2].copy(), numbers[1::2].copy()


@lru_cache(maxsize=1024)
def _encode(address: int, layout: Layout, box: tuple[int, ...], swizzle_bytes: int) -> Array:
    """The driver lists axes from the innermost out. Reads beyond an edge give zeros."""
    itemsize, types = layout.dtype.itemsize, cu.CUtensorMapDataType
    status, tensor_map = cu.cuTensorMapEncodeTiled(
        getattr(types, f"CU_TENSOR_MAP_DATA_TYPE_UINT{8 * itemsize}"),
        len(box),
        address,
        [cu.cuuint64_t(extent) for extent in reversed(layout.shape)],
        [cu.cuuint64_t(stride * itemsize) for stride in reversed(layout.strides[:-1])],
        [cu.cuuint32_t(extent) for extent in reversed(box)],
        [cu.cuuint32_t(1)] * len(box),
        cu.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        getattr(cu.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{swizzle_bytes}B"),
        cu.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
        cu.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    if status:
        raise DeviceError(f"The driver refused a tensor map of {layout}, box {box}: {status.name}.")
    return np.frombuffer(ctypes.string_at(tensor_map.getPtr(), 8 * TENSOR_MAP_WORDS), np.int64)
