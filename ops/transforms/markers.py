"""Element-wise operations whose class tells a transform or a pass something.

They run as any other `Apply` does, so they can stay in a recording that no transform reads.
"""

from typing import ClassVar

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.operation import make_step
from cuelist.engine.layout import contiguous
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.ops.elementwise.numpy_scalars import as_array, is_scalar
from cuelist.ops.elementwise.operation import Apply
from cuelist.ops.promotion import scalar_word


@frozen(cache_hash=True)
class Snapshot(Apply):
    """A copy, which the full planner removes if its source does not change while it is in use."""

    is_snapshot: ClassVar = True


@frozen(cache_hash=True)
class StopGradient(Snapshot):
    """A copy through which no gradient passes."""


@frozen(cache_hash=True)
class Fence(Apply):
    """Fills a temporary that nothing reads. Only its place in the program matters."""

    is_fence: ClassVar = True


@frozen(cache_hash=True)
class TieTest(Apply):
    """Compares values with their own maximum or minimum."""

    tests_for_ties: ClassVar = True


def snapshot_of(view: View, kind: type[Snapshot] = Snapshot) -> View:
    """Record a contiguous copy. Only that of a scalar is a scalar."""
    dtype, shape, _, _ = view.layout
    operation = kind("copy", (dtype,), (False,), dtype)
    step = make_step(operation, (view.layout,), (contiguous(dtype, shape),))
    copy = view.runtime.compute(step, (view,))
    return copy if is_scalar(view) else as_array(copy)


def record_fence(runtime: Runtime) -> None:
    operation = Fence("copy", (dtypes.boolean,), (True,), dtypes.boolean)
    step = make_step(operation, (), (contiguous(dtypes.boolean, ()),), 1)
    runtime.compute(step, (), scalar_word(False, dtypes.boolean))


def is_tie(values: View, extremes: View) -> View:
    """Record whether each value equals the extreme that was found among them. Shapes are equal."""
    dtype, shape, _, _ = values.layout
    operation = TieTest("equal", (dtype, dtype), (False, False), dtypes.boolean)
    reads = values.layout, extremes.layout
    step = make_step(operation, reads, (contiguous(dtypes.boolean, shape),))
    return values.runtime.compute(step, (values, extremes))
