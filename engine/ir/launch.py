"""What lowering hands on: launches, with the regions that they read and write."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from attrs import frozen

from cuelist.engine.dtypes import Array, DType
from cuelist.engine.errors import Error
from cuelist.engine.ir.operation import Region

if TYPE_CHECKING:
    from cuelist.engine.passes.pipeline import Schedule

Dim3: TypeAlias = tuple[int, int, int]


@frozen(cache_hash=True)
class KernelSource:
    """A translation unit and its entry point. Users' kernels get none of our headers."""

    name: str
    text: str
    is_ours: bool = True


class ScalarWord(NamedTuple):
    """The program's scalar with this number."""

    number: int


class FailureWord:
    """The address at which a kernel reports a bad index."""


@frozen
class TensorMap:
    """Describes `region`, whose last axis is contiguous, to the bulk copy engine."""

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


@frozen
class Repeat:
    """Runs `body` while the bool at `condition` is true. `slots` maps the body's slots to ours."""

    body: Schedule
    slots: dict[int, int]
    arena: Region
    first_scalar: int
    condition: Region


@frozen
class Launch:
    name: str
    work: KernelCall | HostCall | Repeat
    reads: tuple[Region, ...]
    writes: tuple[Region, ...]
    position: int  # of the recorded operation that it is shown under
    route: str = ""
    reason: str = ""
    flops: int = 0

    @property
    def bytes_moved(self) -> int:
        """Each element that is read, and each that is written, counted once."""
        layouts = [region.layout for region in (*set(self.reads), *set(self.writes))]
        return sum(x.select_axes([n for n, s in enumerate(x.strides) if s]).nbytes for x in layouts)
