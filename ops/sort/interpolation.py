"""Linear interpolation in a sorted table, as one operation.

Composed of a search and gathers, it would store an index for each point and read that four times.
"""

from typing import ClassVar

import numpy as np
from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.operation import make_step
from cuelist.engine.layout import ceil_div, contiguous
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.engine.runtime.runtime import View
from cuelist.ops.arrange import as_contiguous
from cuelist.ops.codegen.kernel_source import Config
from cuelist.ops.codegen.parameters import Output, Value
from cuelist.ops.codegen.plain_launch import THREADS, Launcher
from cuelist.ops.elementwise.record import convert


def interpolate(points: View, knots: View, values: View, left: View, right: View) -> View:
    """Record the function that has `values` at the rising `knots`, evaluated at `points`.

    `left` and `right` are 0-d, and are its values beyond the knots. The points and the knots share
    one type, and the other operands and the result another. Each is float32 or float64.
    """
    if not points.layout.size:
        points.runtime.require_values(knots, values, left, right)
        return convert(points, values.layout.dtype)
    operands = [*map(as_contiguous, (points, knots, values)), left, right]
    result = contiguous(values.layout.dtype, points.layout.shape)
    step = make_step(Interpolate(), tuple([view.layout for view in operands]), (result,))
    return points.runtime.compute(step, operands)


@frozen
class Interpolate(Primitive):
    """Reads the five operands of `interpolate`, which are contiguous."""

    is_pure: ClassVar = True

    def in_numpy(self, group: Group) -> HostLaunch:
        def run(frame: Frame) -> None:
            points, knots, values, left, right = map(frame.array, group.lead.reads)
            found = np.interp(points, knots, values, float(left), float(right))
            frame.array(group.lead.writes[0])[...] = found

        return HostLaunch(self.name, run)

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        (points, knots, values, left, right), (result,) = group.lead.reads, group.lead.writes
        config: Config = {
            "Place": knots.layout.dtype,
            "Value": values.layout.dtype,
            "Index": dtypes.index_type(knots.layout.size),
        }
        parameters: dict[str, Value] = {
            "points": points,
            "count": points.layout.size,
            "knots": knots,
            "values": values,
            "length": knots.layout.size,
            "left": left,
            "right": right,
            "result": Output(result),
        }
        blocks = ceil_div(points.layout.size, THREADS)
        Launcher(group, lowering).launch("sort/interpolate.cu", config, parameters, blocks=blocks)
