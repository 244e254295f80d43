"""Records factorisations, or calls the device's library for those that have no kernel of ours.

The operands of each function have one type, which is float32, float64 or complex, and the same
leading axes, which are a batch. None is empty. The results have those leading axes too.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from math import prod
from typing import TypeAlias

import numpy as np
from attrs import asdict

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.ir.operation import Operation, Step, make_step
from cuelist.engine.layout import Layout, Shape, contiguous
from cuelist.engine.runtime.runtime import View
from cuelist.engine.runtime.transfer import download, upload
from cuelist.ops.arrange import as_contiguous, as_shape, swap_last_axes
from cuelist.ops.creation.record import arange
from cuelist.ops.elementwise.record import apply
from cuelist.ops.linalg import meaning, operation, orthogonal, small
from cuelist.ops.linalg.composite import GeneralEigen
from cuelist.ops.transforms.constructs import record_opaque

Result: TypeAlias = tuple[DType, Shape]  # for one matrix of the batch

WAY_OUT = (
    "Do it before or after the capture. Cholesky, LU and the solves can be captured at any size; "
    "eigh, qr and svd for small real matrices; eig never."
)


def cholesky(a: View) -> View:
    return _record(operation.Cholesky(), [a], [_like(a)])[0]


def solve(a: View, b: View) -> View:
    return _record(operation.Solve(), [a, b], [_like(b)])[0]


def solve_triangular(a: View, b: View, *, lower: bool, unit_diagonal: bool) -> View:
    return _record(operation.SolveTriangular(lower, unit_diagonal), [a, b], [_like(b)])[0]


def cho_solve(lower_factor: View, b: View) -> View:
    if _is_complex(b):
        halfway = solve_triangular(lower_factor, b, lower=True, unit_diagonal=False)
        upper_factor = swap_last_axes(conjugate(lower_factor))
        return solve_triangular(upper_factor, halfway, lower=False, unit_diagonal=False)
    return _record(operation.ChoSolve(), [lower_factor, b], [_like(b)])[0]


def lu_factor(a: View, *, refuses_singular: bool = True) -> list[View]:
    pivots = dtypes.int32, (min(a.layout.shape[-2:]),)
    return _record(operation.LuFactor(refuses_singular), [a], [_like(a), pivots])


def lu_solve(factors: View, pivots: View, b: View, *, transposes: bool) -> View:
    return _record(operation.LuSolve(transposes), [factors, pivots, b], [_like(b)])[0]


def signed_pivots(a: View) -> View:
    """Numbers whose product is the determinant: U's diagonal, with the signs of the exchanges."""
    order = a.layout.shape[-1]
    if order <= small.max_order(a.layout.dtype):
        return _record(operation.SignedPivots(), [a], [_like(a, order)])[0]
    factors, pivots = lu_factor(a, refuses_singular=False)
    strides = (*factors.layout.strides[:-2], order + 1)
    diagonal = factors.with_layout(Layout(a.layout.dtype, pivots.layout.shape, strides))
    stays = apply("equal", pivots, arange(a.runtime, 0, order, 1, dtypes.int32))
    return apply("where", stays, diagonal, apply("negative", diagonal))


def qr(a: View, *, full: bool) -> list[View]:
    rows, columns = a.layout.shape[-2:]
    if _is_complex(a) or not orthogonal.suits_one_block(
        _flat_shape(a), full=full and rows > columns
    ):
        return _call_library(operation.Qr(full), a)
    inner = rows if full else min(rows, columns)
    return _record(operation.Qr(full), [a], [_like(a, rows, inner), _like(a, inner, columns)])


def svd(a: View, *, vectors: bool, full: bool) -> list[View]:
    rows, columns = a.layout.shape[-2:]
    if _is_complex(a) or not orthogonal.suits_one_block(_flat_shape(a), full=full):
        return _call_library(operation.Svd(vectors, full), a)
    count = min(rows, columns)
    left, right = (rows, columns) if full else (count, count)
    results = [_like(a, rows, left), _like(a, count), _like(a, right, columns)]
    return _record(operation.Svd(vectors, full), [a], results if vectors else results[1:2])


def eigh(a: View, *, vectors: bool) -> list[View]:
    order = a.layout.shape[-1]
    if _is_complex(a) or order > orthogonal.MAX_EIGH_ORDER:
        return _call_library(operation.SymmetricEigen(vectors), a)
    return _record(
        operation.SymmetricEigen(vectors), [a], [_like(a, order), _like(a)][: 1 + vectors]
    )


def eig(a: View, *, vectors: bool) -> list[View]:
    """NumPy finds these on the host, for every device."""
    return _call_library(GeneralEigen(vectors), a)


def conjugate(view: View) -> View:
    """Return the complex conjugate. A real view gives itself."""
    return apply("conj", view) if _is_complex(view) else view


def _is_complex(view: View) -> bool:
    return view.layout.dtype.kind == "c"


def _like(matrix: View, *shape: int) -> Result:
    """One result of the batch, in the type of `matrix`, and by default in its shape."""
    return matrix.layout.dtype, shape or matrix.layout.shape[-2:]


def _flat_shape(matrix: View) -> Shape:
    shape = matrix.layout.shape
    return (prod(shape[:-2]), *shape[-2:])


@lru_cache(maxsize=1024)
def _step(
    factorisation: operation.Factorisation, reads: tuple[Layout, ...], results: tuple[Result, ...]
) -> tuple[Step | None, list[Layout]]:
    """The step, which sees the batch as one axis, and the layouts of the results as users see them.

    There is no step if the leading axes of an operand cannot be viewed as one.
    """
    batch = reads[0].shape[:-2]
    count = prod(batch)
    flat = [x for read in reads if (x := read.reshape((count, *read.shape[len(batch) :])))]
    writes = tuple([contiguous(dtype, (count, *shape)) for dtype, shape in results])
    step = make_step(factorisation, tuple(flat), writes) if len(flat) == len(reads) else None
    return step, [contiguous(dtype, batch + shape) for dtype, shape in results]


def _record(
    factorisation: operation.Factorisation, operands: Sequence[View], wanted: Sequence[Result]
) -> list[View]:
    step, layouts = _step(factorisation, tuple([view.layout for view in operands]), tuple(wanted))
    if step is None:
        return _record(factorisation, [as_contiguous(view) for view in operands], wanted)
    runtime = operands[0].runtime
    results = [runtime.new_view(layout) for layout in layouts]
    runtime.record(step, (*operands, *results))
    if factorisation.may_fail and not runtime.recording:
        # Programs catch a LinAlgError around the call, to try something else.
        with runtime.lock:
            runtime.flush()
        runtime.timeline.wait(runtime.timeline.new_event(), report_all=True)
    return results


def _call_library(factorisation: Operation, a: View) -> list[View]:
    """The call is no step, so transforms see it as an opaque construct with these results."""
    a.runtime.require_outside_capture(f"call a library's {factorisation.name}", WAY_OUT)
    call = partial(_run_library, factorisation.name, asdict(factorisation))  # type: ignore[arg-type]
    results = record_opaque(factorisation, call, as_shape(a, _flat_shape(a)))
    return [as_shape(view, a.layout.shape[:-2] + view.layout.shape[1:]) for view in results]


def _run_library(name: str, options: dict[str, bool], operands: Sequence[View]) -> list[View]:
    """`name` is that of a function of meaning.py, and, except for eig, of a `Solver` method."""
    (flat,), runtime = operands, operands[0].runtime
    if runtime.device.dlpack_stream is not None and name != "eig":
        from cuelist.ops.linalg.cusolver import Solver  # late, as it needs an extra

        return list(getattr(Solver(runtime, flat.layout.dtype), name)(flat, **options))
    with np.errstate(all="ignore"):
        arrays = getattr(meaning, name)(download(as_contiguous(flat)), **options)
    return [upload(runtime, np.ascontiguousarray(array)) for array in arrays]
