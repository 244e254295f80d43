"""What the generic kernels share: shapes as parameters, and a schedule that serves any sizes.

A schedule is made once for each kernel, with zeros where the sizes go. Each `Call` then supplies
only its number of blocks, and the words that replace those zeros.
"""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from cuelist.engine import dtypes
from cuelist.engine.ir.schedule import Launch, Schedule
from cuelist.ops.codegen.kernel_source import Config, kernel_call
from cuelist.ops.codegen.parameters import Output, Struct, Value
from cuelist.ops.quick.formula import pointer

THREADS = 256
# Below this, indices are 32-bit. It leaves room for a first offset, and for points past the end.
MAX_NARROW_INDEX = 2**30

# An extent, and then the stride of each access along that axis.
Axis: TypeAlias = tuple[int, ...]


def axis_words(axes: Iterable[Axis], accesses: int) -> tuple[list[int], int, int]:
    """Return the words that describe these axes to the kernel, their rank, and a bound on offsets.

    The words list the axes from the innermost, as kernels_cu/quick/axes.cuh reads them.
    Neighbouring axes are joined if they are contiguous in every access. The rank is then padded to
    2, 4, 8 and so on, so that most shapes share a kernel.

    A copy of a contiguous 3 x 4 matrix has the axes (3, 4, 4) and (4, 1, 1). They are joined and
    padded to the words 12, 1, 1 and 1, 0, 0, of rank 2.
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
    padding = [1, *[0] * accesses] * (rank - len(joined))
    return words + padding, rank, reach


def items_at_once(code_size: int) -> int:
    """Return how many points a thread loads together. A long formula has enough loads in one."""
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
    """Return a schedule that launches the kernel in `file` so many times, one after another.

    Two parameters are added after `parameters`. `partials` points to the call's scratch memory,
    whose slot follows the `slots` of the operands and the result. `sizes` is a struct whose words
    each call supplies. `size_words` lists its members, each with the length of its array, or with
    None if it is one integer.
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
    # Each launch waits for the one before it.
    follows = tuple([(number - 1,) if number else () for number in range(launches)])
    return Schedule(
        (Launch(name, call, (), (), 0),) * launches, follows, tuple(range(slots)), {slots: 0}, 0
    )
