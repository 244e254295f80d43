"""Lays out the parameters of a schedule's kernels, and fills in addresses and scalars."""

import ctypes
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from cuda.bindings import driver as cu

from cuelist.engine.dtypes import Array
from cuelist.engine.errors import DeviceError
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


class Template:
    """All the words of all launches in one array, so that filling it is a few NumPy calls.

    The lists of parameters follow the words, and point into the same array.
    """

    def __init__(self, schedule: Schedule, failure_address: int) -> None:
        self._places = schedule.places()
        self._failure_address = failure_address
        self._words: list[int] = []
        self._maps: list[tuple[int, TensorMap]] = []
        addresses: list[tuple[int, int]] = []
        scalars: list[tuple[int, int]] = []
        starts: list[int] = []
        first_parameters: list[int] = []
        for launch in schedule.launches:
            first_parameters.append(len(starts))
            for parameter in launch.work.parameters if isinstance(launch.work, KernelCall) else ():
                starts.append(8 * len(self._words))
                for word in parameter:
                    self._add(word, addresses, scalars)
        words = self._words + [0] * STRUCT_PADDING_WORDS
        self._blank = np.array([*words, *starts, 0], np.int64)
        self._table_offsets = [8 * (len(words) + first) for first in first_parameters]
        addresses = [(at, 1 + number) for at, number in addresses]  # 0 is the array's own
        addresses += [(at, 0) for at in range(len(words), len(self._blank))]
        self._address_at, self._address_of = np.array(addresses, np.intp).T.copy()
        self._scalar_at, self._scalar_of = np.array(scalars, np.intp).reshape(-1, 2).T.copy()

    def fill(self, addresses: Sequence[int], scalars: bytes) -> Arguments:
        words = self._blank.copy()
        own = ctypes.addressof(ctypes.c_char.from_buffer(words.data))  # `words.ctypes` is slow
        words[self._address_at] += np.array([own, *addresses], np.int64)[self._address_of]
        if scalars:
            words[self._scalar_at] = np.frombuffer(scalars, np.int64)[self._scalar_of]
        for at, spec in self._maps:
            address = self.address_of(spec.region, addresses)
            words[at : at + TENSOR_MAP_WORDS] = _encode(
                address, spec.region.layout, spec.box, spec.swizzle_bytes
            )
        return Arguments([own + offset for offset in self._table_offsets], words)

    def address_of(self, region: Region, addresses: Sequence[int]) -> int:
        number, offset = self._places[region.slot]
        return addresses[number] + offset + region.layout.offset

    def _add(
        self, word: Word, addresses: list[tuple[int, int]], scalars: list[tuple[int, int]]
    ) -> None:
        words = self._words
        if isinstance(word, int):
            words.append(word)
        elif isinstance(word, Region):
            number, offset = self._places[word.slot]
            addresses.append((len(words), number))
            words.append(offset + word.layout.offset)
        elif isinstance(word, ScalarWord):
            scalars.append((len(words), word.number))
            words.append(0)
        elif isinstance(word, TensorMap):
            self._maps.append((len(words), word))
            words += [0] * TENSOR_MAP_WORDS
        else:
            words.append(self._failure_address)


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
