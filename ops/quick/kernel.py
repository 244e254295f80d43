"""What all the generic kernels share: axes as parameters, and a schedule that serves any sizes."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from cuelist.engine import dtypes
from cuelist.engine.ir.schedule import Launch, Schedule
from cuelist.ops.codegen.kernel_source import Config, kernel_call
from cuelist.ops.codegen.parameters import Output, Struct, Value
from cuelist.ops.quick.formula import pointer

THREADS = 256
MAX_NARROW_INDEX = 2**30  # leaves room in 32 bits for a first offset, and for points past the end

# An extent, and then the stride of each access along that axis.
Axis: TypeAlias = tuple[int, ...]


def axis_words(axes: Iterable[Axis], accesses: int) -> tuple[list[int], int, int]:
    """The words that kernels_cu/quick/axes.cuh reads; their rank; and a bound on any offset.

    Neighbouring axes that every access walks as one are joined. The rank is rounded up to 2, 4 or
    8, so that shapes of most ranks share a kernel.
    """
    joined: list[Axis] = []
    for axis in axes:
        if (extent := axis[0]) == 1:
            continue
        if joined and joined[-1][1:] == tuple([stride * extent for stride in axis[1:]]):
            joined[-1] = (joined[-1][0] * extent, *axis[1:])
        else:
            joined.append(axis)
    words: list[int] = []
    reach = 0
    for axis in reversed(joined):
        words += axis
        reach += axis[0] * max(map(abs, axis[1:]))
    rank = 2
    while rank < len(joined):
        rank *= 2
    return words + [1, *[0] * accesses] * (rank - len(joined)), rank, reach


def items_at_once(code_size: int) -> int:
    """How many points a thread loads together. A long formula has enough loads in one."""
    return 4 if code_size <= 6 else 2 if code_size <= 12 else 1


def generic_schedule(
    name: str,
    file: str,
    config: Config,
    parameters: Mapping[str, Value],
    size_words: Mapping[str, int | None],
    *,
    slots: int,
    launches: int = 1,
) -> Schedule:
    """The kernel's parameter ends with `sizes`, whose words each call supplies. `size_words` has
    the length of each array in it, or None for one integer. `partials` is the call's scratch.
    """
    blank: dict[str, Value] = {
        member: 0 if length is None else [0] * length for member, length in size_words.items()
    }
    partials = Output(pointer(slots, dtypes.uint8))
    call = kernel_call(
        name,
        file,
        {"THREADS": THREADS, **config},
        {**parameters, "partials": partials, "sizes": Struct("Sizes", **blank)},
        blocks=1,
        block=THREADS,
        header="quick/quick.cuh",
    )
    follows = tuple([(number - 1,) if number else () for number in range(launches)])
    return Schedule(
        (Launch(name, call, (), (), 0),) * launches, follows, tuple(range(slots)), {slots: 0}, 0
    )
