"""The work of one launch: a kernel with its parameters, or a call on the host."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

from attrs import frozen

from cuelist.engine.dtypes import Array, DType
from cuelist.engine.errors import Error
from cuelist.engine.ir.operation import Region

Dim3: TypeAlias = tuple[int, int, int]


@frozen(cache_hash=True)
class KernelSource:
    """A translation unit and its entry point. Users' kernels get none of our headers."""

    name: str
    text: str
    is_ours: bool = True
    headers: tuple[tuple[str, str], ...] = ()  # a user's, by name
    options: tuple[str, ...] = ()


class ScalarWord(NamedTuple):
    """The program's scalar with this number."""

    number: int
    dtype: DType


class FailureWord:
    """The address at which a kernel reports a bad index."""


@frozen
class TensorMap:
    """Describes `region`, whose last axis is contiguous, to TMA."""

    region: Region
    box: tuple[int, ...]
    swizzle_bytes: int


# One 8-byte word of a kernel parameter. A region stands for its address; a tensor map takes 16.
Word: TypeAlias = int | Region | ScalarWord | FailureWord | TensorMap


@frozen
class KernelCall:
    source: KernelSource
    grid: Dim3
    block: Dim3
    parameters: tuple[tuple[Word, ...], ...]
    shared_bytes: int = 0


class Frame(Protocol):
    """One run of a schedule on the CPU."""

    def array(self, region: Region) -> Array: ...

    def scalar(self, number: int, dtype: DType) -> Any: ...

    def fail(self, error: Error) -> None: ...


@frozen
class HostCall:
    run: Callable[[Frame], None]
