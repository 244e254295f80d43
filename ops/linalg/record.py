"""Sends a factorisation to our own kernels, or to the device's library."""

from collections.abc import Sequence
from math import prod

import numpy as np

from cuelist.engine.ir.operation import make_step
from cuelist.engine.layout import contiguous
from cuelist.engine.runtime.runtime import View
from cuelist.engine.runtime.transfer import download, submit_for, upload
from cuelist.ops.arrange import as_contiguous, as_shape
from cuelist.ops.linalg import meaning
from cuelist.ops.linalg.operation import MAX_ORDER, Factor

WAY_OUT = f"Only solve, inv, cholesky and det can be captured, up to {MAX_ORDER} by {MAX_ORDER}."


def factor(kind: str, operands: Sequence[View], **options: bool) -> list[View]:
    """`kind` names a function of meaning.py. The operands have one float type and one batch shape,
    and are not empty.
    """
    batch = operands[0].layout.shape[:-2]
    flat = [as_shape(view, (prod(batch), *view.layout.shape[-2:])) for view in operands]
    if kind in ("solve", "cholesky", "pivots") and flat[0].layout.shape[1] <= MAX_ORDER:
        results = [_record(kind, flat)]
    else:
        results = _call_library(kind, flat, options)
    return [as_shape(view, batch + view.layout.shape[1:]) for view in results]


def _record(kind: str, operands: Sequence[View]) -> View:
    runtime, last = operands[0].runtime, operands[-1].layout
    layout = contiguous(last.dtype, last.shape[:2] if kind == "pivots" else last.shape)
    step = make_step(Factor(kind), tuple([view.layout for view in operands]), (layout,))
    result = runtime.compute(step, operands)
    if kind != "pivots" and not runtime.recording:
        # Programs catch a LinAlgError around the call, to try something else.
        submit_for(result, kind)
        runtime.timeline.wait(runtime.timeline.new_event(), report_all=True)
    return result


def _call_library(kind: str, operands: Sequence[View], options: dict[str, bool]) -> list[View]:
    runtime, dtype = operands[0].runtime, operands[0].layout.dtype
    runtime.require_outside_capture("call a library's factorisation", WAY_OUT)
    runtime.require_values(*operands)
    if runtime.device.dlpack_stream is not None:
        from cuelist.ops.linalg.cusolver import Solver  # late, as it needs an extra

        results: list[View] = getattr(Solver(runtime, dtype), kind)(*operands, **options)
        return results
    with np.errstate(all="ignore"):
        arrays = getattr(meaning, kind)(*[download(as_contiguous(x)) for x in operands], **options)
    return [upload(runtime, np.ascontiguousarray(array, dtype)) for array in arrays]
