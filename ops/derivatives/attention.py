"""The derivative of attention. `ops/attention/backward.py` has the formulas and the kernels.

Under a tape, the forward pass also writes each query's log-sum-exp, from which the fused backward
pass recomputes the weights. Two cases take the composed form instead. One is the gradient of an
added mask, which the kernels do not give. The other is a backward pass that is itself being
differentiated, since the composed form consists of operations that have rules.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from attrs import astuple

from cuelist.engine import dtypes
from cuelist.engine.ir.operation import Step
from cuelist.engine.runtime.runtime import View
from cuelist.ops.attention.backward import attention_backward
from cuelist.ops.attention.composed import composed_backward
from cuelist.ops.attention.operation import Attention, AttentionOperation
from cuelist.ops.attention.record import step_with_log_sum_exp
from cuelist.ops.derivatives.rule import Backward, Cotangent, Rule
from cuelist.ops.derivatives.tensor import Tensor

ATTENDED, LOG_SUM_EXP = -2, -1  # the numbers of the two results


def _with_log_sum_exp(step: Step, operands: Sequence[View]) -> tuple[Step, Sequence[View]]:
    if not isinstance(step.operation, Attention):  # an inner tape has done this already
        return step, operands
    step = step_with_log_sum_exp(astuple(step.operation), step.reads)
    return step, [*operands, operands[0].runtime.new_view(step.writes[LOG_SUM_EXP])]


def _attention(backward: Backward) -> Sequence[Cotangent]:
    operation: AttentionOperation = backward.operation
    assert not operation.dropout, "only the PyTorch backend asks for dropout, and it has no tape"
    values, mask_number = backward.values, 3 + operation.has_length
    q, k, v = (values[number].view for number in range(3))
    of_attended, of_log_sum_exp = backward.cotangents
    assert of_attended is not None and of_log_sum_exp is None, "only this rule reads the latter"
    gradient = of_attended.astype(q.layout.dtype).view
    options: dict[str, Any] = {
        "causal": operation.causal,
        "length": values[3].view if operation.has_length else None,
        "scale": backward.scalar(0, dtypes.arithmetic_type(q.layout.dtype)),
        "mask": None,
        "window": operation.window,
        "precision": operation.precision,
    }
    if operation.has_mask:
        options["mask"] = values[mask_number].without_repeats(backward.step.reads[mask_number]).view

    wants_mask = operation.has_mask and backward.wanted[mask_number]
    if wants_mask or q.runtime.scope.derivative_order:
        found = composed_backward(q, k, v, gradient, **options, wants_mask=wants_mask)
    else:
        results = values[ATTENDED].view, values[LOG_SUM_EXP].view
        found = attention_backward(q, k, v, *results, gradient, **options)
    views = [found.q, found.k, found.v, *[None] * operation.has_length, found.mask]
    return [None if view is None else Tensor(view) for view in views]


def _needs(step: Step, wanted: Sequence[bool]) -> Iterable[int]:
    return [*range(len(step.reads)), ATTENDED, LOG_SUM_EXP]


def _depends_on(step: Step, number: int) -> bool:
    """The two operands of a shortcut come last, and change no result."""
    assert isinstance(step.operation, AttentionOperation)
    return number < len(step.reads) - 2 * step.operation.has_shortcut


ATTENTION = Rule(_attention, _needs, _depends_on, with_residuals=_with_log_sum_exp)
