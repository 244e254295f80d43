"""Lays out the parameters of a schedule's kernels, and fills in addresses and scalars."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from cuda.bindings import driver as cu

from cuelist.engine.dtypes import Array
from cuelist.engine.errors import DeviceError
from cuelist.engine.ir.chain import Chain
from cuelist.engine.ir.launch import KernelCall, ScalarWord, TensorMap, Word
from cuelist.engine.ir.operation import Region
from cuelist.engine.ir.schedule import Schedule
from cuelist.engine.layout import Layout

TENSOR_MAP_WORDS = 16
STRUCT_PADDING_WORDS = 16  # a struct that holds a tensor map is padded to the map's alignment


class Arguments(NamedTuple):
    """`tables` has the address of each launch's list of parameters. `memory` holds them."""

    tables: list[int]
    memory: Array


class Parameters:
    """The words of some launches' parameters, and the places that each launch fills in."""

    def __init__(self) -> None:
        self.words: list[int] = []
        self.starts: list[int] = []  # the first word of each parameter
        self.first_parameters: list[int] = []  # of each launch
        # Which word takes which of the addresses, the scalars and the tensor maps of a launch.
        self.address_words: list[int] = []
        self.address_numbers: list[int] = []
        self.scalar_words: list[int] = []
        self.scalar_numbers: list[int] = []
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
        for call, scalar_count, part in zip(chain.calls, chain.scalar_counts, parts, strict=True):
            at, parameters = len(words), len(made.starts)
            words += part.words
            if call.sizes:  # its launches are of one kernel, whose one parameter ends with them
                length = len(part.words) // len(call.sizes)
                for number, (_, sizes) in enumerate(call.sizes, 1):
                    words[at + number * length - len(sizes) : at + number * length] = sizes
            made.starts += [at + start for start in part.starts]
            made.first_parameters += [parameters + first for first in part.first_parameters]
            made.address_words += [at + word for word in part.address_words]
            made.address_numbers += [addresses + number for number in part.address_numbers]
            if scalar_count:
                made.scalar_words += [at + word for word in part.scalar_words]
                made.scalar_numbers += [scalars + number for number in part.scalar_numbers]
            for word, number, offset, spec in part.maps:
                made.maps.append((at + word, addresses + number, offset, spec))
            addresses += len(call.schedule.bound_slots) + 1
            scalars += scalar_count
        return made

    def _add(self, word: Word, places: dict[int, tuple[int, int]], failure_address: int) -> None:
        words = self.words
        if isinstance(word, int):
            words.append(word)
        elif isinstance(word, Region):
            number, offset = places[word.slot]
            self.address_words.append(len(words))
            self.address_numbers.append(number)
            words.append(offset + word.layout.offset)
        elif isinstance(word, ScalarWord):
            self.scalar_words.append(len(words))
            self.scalar_numbers.append(word.number)
            words.append(0)
        elif isinstance(word, TensorMap):
            number, offset = places[word.region.slot]
            self.maps.append((len(words), number, offset + word.region.layout.offset, word))
            words += [0] * TENSOR_MAP_WORDS
        else:
            words.append(failure_address)


class Template:
    """All the words of all launches in one array, so that filling it is a few NumPy calls.

    The lists of parameters follow the words, and point into the same array.
    """

    def __init__(self, parameters: Parameters) -> None:
        lists, starts = len(parameters.words) + STRUCT_PADDING_WORDS, parameters.starts
        pointers = [8 * start for start in starts]
        self._blank = np.array(
            [*parameters.words, *[0] * STRUCT_PADDING_WORDS, *pointers, 0], np.int64
        )
        self._table_offsets = [8 * (lists + first) for first in parameters.first_parameters]
        self._address_at = np.array(
            [*parameters.address_words, *range(lists, lists + len(starts))], np.intp
        )
        # -1 picks the array's own address.
        self._address_of = np.array([*parameters.address_numbers, *[-1] * len(starts)], np.intp)
        self._scalar_at = np.array(parameters.scalar_words, np.intp)
        self._scalar_of = np.array(parameters.scalar_numbers, np.intp)
        self._maps = parameters.maps

    def fill(self, addresses: Sequence[int], scalars: bytes) -> Arguments:
        words = self._blank.copy()
        own = ctypes.addressof(ctypes.c_char.from_buffer(words.data))  # `words.ctypes` is slow
        words[self._address_at] += np.array([*addresses, own], np.int64)[self._address_of]
        if scalars:
            words[self._scalar_at] = np.frombuffer(scalars, np.int64)[self._scalar_of]
        for at, number, offset, spec in self._maps:
            words[at : at + TENSOR_MAP_WORDS] = _encode(
                addresses[number] + offset, spec.region.layout, spec.box, spec.swizzle_bytes
            )
        return Arguments([own + offset for offset in self._table_offsets], words)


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
