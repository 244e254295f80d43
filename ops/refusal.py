"""Checks of values that are held on the device. They raise at the next wait or read."""

from typing import ClassVar

import numpy as np
from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.errors import Error, failure_code, reported_failure
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import FailureWord, Frame
from cuelist.engine.ir.operation import make_step
from cuelist.engine.layout import ceil_div
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.engine.runtime.runtime import View
from cuelist.ops.codegen.kernel_source import kernel_call
from cuelist.ops.codegen.parameters import Null, Value

THREADS = 256


def refuse_where(
    is_bad: View,
    kind: type[Error],
    message: str,
    *,
    value: View | None = None,
    result: View | None = None,
) -> None:
    """Raises `kind` at the next wait or read, if any element of a contiguous bool matrix is true.

    `value` is a contiguous integer matrix of the same shape, whose element there takes the place of
    {} in `message`. After the error, reading `result` raises it again until that is overwritten.
    """
    assert is_bad.layout.is_contiguous and (value is None or value.layout.is_contiguous)
    if is_bad.layout.size:
        operands = [view for view in (is_bad, value, result, result) if view]
        layouts = tuple([view.layout for view in operands])
        count = len(operands) - (result is not None)
        operation = Refusal(failure_code(kind, message), value is not None)
        is_bad.runtime.record(make_step(operation, layouts[:count], layouts[count:]), operands)


@frozen
class Refusal(Primitive):
    """Reads the marks, and then any values. It changes nothing, but counts as a write of the result
    that it guards, so that all which reads that result follows it.
    """

    may_fail: ClassVar = True
    code: int
    has_values: bool

    @property
    def name(self) -> str:
        return "check"

    def in_numpy(self, group: Group) -> HostLaunch:
        def run(frame: Frame) -> None:
            marks, *others = map(frame.array, group.lead.reads)
            if len(places := np.flatnonzero(marks)):
                value = int(others[0].flat[places[0]]) if self.has_values else 0
                frame.fail(reported_failure(value, self.code))

        return HostLaunch(self.name, run)

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        marks, *others = group.lead.reads
        parameters: dict[str, Value] = {
            "marks": marks,
            "values": others[0] if self.has_values else Null(dtypes.int64),
            "count": marks.layout.size,
            "code": self.code,
            "failure": FailureWord(),
        }
        blocks = ceil_div(marks.layout.size, THREADS)
        call = kernel_call(
            self.name, "common/refuse.cu", {}, parameters, blocks=blocks, block=THREADS
        )
        lowering.emit(group, self.name, call)
