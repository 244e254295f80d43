"""What one launch runs: a kernel or a library's call on a GPU, or a Python function on the CPU.

Addresses and scalars are not known until the launch, so parameters hold placeholders for them.
"""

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
    """A CUDA translation unit, and the name of its entry point.

    `is_ours` is False for a kernel that a user wrote. It is compiled without cuelist's headers, and
    does not wait for its predecessor by itself, so it cannot start early as a dependent launch.
    """

    name: str
    text: str
    is_ours: bool = True
    headers: tuple[tuple[str, str], ...] = ()  # a user's, by name
    options: tuple[str, ...] = ()


class ScalarWord(NamedTuple):
    """A placeholder for the program's scalar with this number."""

    number: int
    dtype: DType


class FailureWord:
    """A placeholder for the address at which a kernel reports an error, such as a bad index."""


@frozen
class TensorMap:
    """A placeholder for a TMA descriptor that copies tiles of shape `box` to or from `region`.

    The last axis of the region is contiguous.
    """

    region: Region
    box: tuple[int, ...]
    swizzle_bytes: int


# One 8-byte word of a kernel parameter. A region is a placeholder for its address. A tensor map is
# the exception in size: it fills 16 words.
Word: TypeAlias = int | Region | ScalarWord | FailureWord | TensorMap


@frozen
class KernelCall:
    """A kernel launch. Each of the kernel's parameters is given as a tuple of 8-byte words."""

    source: KernelSource
    grid: Dim3
    block: Dim3
    parameters: tuple[tuple[Word, ...], ...]
    shared_bytes: int = 0


class LibraryPlanKey(NamedTuple):
    """Names what a library prepares once for calls of one shape, such as a plan of cuFFT.

    `arguments` are what the library makes it from. They are plain numbers and tuples of them, so
    that a schedule can be stored on disk.
    """

    library: str
    arguments: tuple[Any, ...]


@frozen
class LibraryCall:
    """A call to a library that only queues work on a stream, so that it can be captured.

    It is given the addresses of its `operands`, and the numbers in `options`. Its scratch memory,
    if it needs any, is `work_area`. Only the library knows how large that must be, and lowering may
    not ask it. So the operation asks `Device.work_bytes` when it is recorded, and keeps the answer
    as a field, which makes it part of every cache's key.
    """

    plan: LibraryPlanKey
    operands: tuple[Region, ...]
    work_area: Region | None
    options: tuple[int, ...] = ()


class Frame(Protocol):
    """What a `HostCall` is given: the buffers and scalars of one run of a schedule on the CPU."""

    def array(self, region: Region) -> Array:
        """Return a NumPy view of the region."""

    def scalar(self, number: int, dtype: DType) -> Any:
        """Return the program's scalar with this number."""

    def fail(self, error: Error) -> None:
        """Report an error as a kernel would: the run goes on, and the error is raised later."""


@frozen
class HostCall:
    """The CPU's counterpart of a kernel launch."""

    run: Callable[[Frame], None]
