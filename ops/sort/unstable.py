"""A sort that may put equal values, such as 0.0 and -0.0, in any order. Quantiles need no more.

On the CPU, NumPy's unstable sort is over ten times as quick as its stable one. On a GPU it is the
usual sort.
"""

import numpy as np
from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.operation import make_step
from cuelist.engine.layout import contiguous
from cuelist.engine.passes.lowering import HostLaunch
from cuelist.engine.runtime.runtime import View
from cuelist.ops.arrange import as_rows, as_shape
from cuelist.ops.sort.operation import Sort
from cuelist.ops.sort.order import Order
from cuelist.ops.sort.record import sort


def sort_last_axis(view: View) -> View:
    """Record the values in rising order along the last axis, with NaN last."""
    dtype, shape, _, _ = view.layout
    if 0 in shape or dtype in dtypes.HALF_FLOATS or not view.runtime.device.target.is_cpu:
        return sort(view, len(shape) - 1, Order())[0]
    rows = as_rows(view, shape[-1])
    result = contiguous(dtype, rows.layout.shape)
    step = make_step(UnstableSort(Order(), True, False), (rows.layout,), (result,))
    return as_shape(view.runtime.compute(step, (rows,)), shape)


@frozen
class UnstableSort(Sort):
    """Sorts contiguous rows in rising order, and writes only their values."""

    def in_numpy(self, group: Group) -> HostLaunch:
        (source,), (values,) = group.lead.reads, group.lead.writes

        def run(frame: Frame) -> None:
            frame.array(values)[...] = np.sort(frame.array(source))

        return HostLaunch("sort", run)
