"""A function that is not a step, but that transforms see as one operation. See `Opaque`."""

from typing import ClassVar

from attrs import frozen

from cuelist.engine.ir.operation import Operation


@frozen
class LogSoftmax(Operation):
    """Its derivative needs only its result, so the logits, which can be huge, need not be kept."""

    name: ClassVar = "log_softmax"
    axis: int
