"""The methods of the binary element-wise functions, such as ``add.at`` and ``maximum.accumulate``.

They are attributes of plain functions, so a call of ``add`` itself pays nothing for them.
"""

from collections.abc import Callable
from math import inf, prod
from types import MethodType
from typing import Any

from cuelist._array.coercion import as_matrices, as_matrix, widened
from cuelist._array.matrix import Matrix, asarray, stored, unwrapped
from cuelist._array.operands import as_destination, as_number
from cuelist._functions import elementwise
from cuelist._functions import reduce as reductions
from cuelist._functions.associative import accumulate_rows, reduce_rows, row_updater
from cuelist._functions.create import full
from cuelist._functions.cumulative import cumprod, cumsum
from cuelist._functions.data_types import result_type
from cuelist._functions.elementwise import BINARY_FUNCTIONS, Binary
from cuelist._functions.joining import concat
from cuelist._functions.nan_reductions import nanmax, nanmin
from cuelist._functions.reduction_options import initial_for, mask_for
from cuelist._functions.select import add_at
from cuelist._functions.views import along, broadcast_to, moveaxis, row_major
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError
from cuelist.ops.checks import axes_or_all, check_axis, check_writable, flag
from cuelist.ops.indexing.selection import select
from cuelist.ops.promotion import check_storable, kind_of
from cuelist.ops.scatter.record import update_rows

# The functions whose `reduce` is a reduction of its own.
_TOTALS: dict[str, Callable[..., Matrix]] = {"add": reductions.sum, "multiply": reductions.prod}
_EXTREMES: dict[str, Callable[..., Matrix]] = {
    "maximum": reductions.max, "minimum": reductions.min, "fmax": nanmax, "fmin": nanmin,
}  # fmt: skip
_TESTS: dict[str, Callable[..., Matrix]] = {
    "logical_and": reductions.all, "logical_or": reductions.any,
}  # fmt: skip
# The other associative functions, each with the value that changes nothing.
_IDENTITIES: dict[str, float] = {
    "bitwise_and": -1, "bitwise_or": 0, "bitwise_xor": 0, "logical_xor": 0, "hypot": 0,
    "logaddexp": -inf,
}  # fmt: skip
# Subtraction is not associative, but it is the addition of negated values.
_REORDERABLE = {*_TOTALS, *_EXTREMES, *_TESTS, *_IDENTITIES, "subtract"}


def outer(function: Binary, x: Any, y: Any, /, **options: Any) -> Matrix:
    """Apply the function to every pair of an element of ``x`` and an element of ``y``.

    The result has the shape ``x.shape + y.shape``. ``options`` are the function's own keywords.

    Examples
    --------
    >>> cl.subtract.outer([10, 20], [1, 2]).tolist()
    [[9, 8], [19, 18]]
    """
    left, right = as_matrices(x, y)
    return function(left.reshape(left.shape + (1,) * right.ndim), right, **options)


def reduce(
    function: Binary,
    x: Any,
    /,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Matrix:
    """Combine the values over some axes, by default the first. The arguments are those of ``sum``.

    Examples
    --------
    >>> cl.bitwise_or.reduce([[1, 2], [4, 2]]).tolist()
    [5, 2]
    """
    name, values = _checked_name(function, "reduce"), as_matrix(x)
    if not values.ndim and type(axis) is int and axis in (0, -1):
        axis = None  # NumPy allows these for a single value
    if name in _TOTALS:
        return _TOTALS[name](values, axis, dtype, out, keepdims, initial, where)
    values = _in_result_type(function, values, dtype)
    if name in _EXTREMES:
        return _EXTREMES[name](values, axis, out, keepdims, initial, where)
    if name == "subtract":
        return stored(_difference(values, axis, keepdims, initial, where), out)
    if name in _TESTS:
        total = _TESTS[name](values, axis, keepdims=keepdims, where=where)
    else:
        total = _by_halves(function, widened(values), axis, keepdims, where)
    if initial is not None:
        total = function(total, initial_for(values, initial))
    return stored(total.astype(values.dtype, copy=False), out)


def accumulate(
    function: Binary, x: Any, /, axis: int = 0, dtype: Any = None, out: Any = None
) -> Matrix:
    """Return the running totals along an axis. The arguments are those of ``cumsum``.

    Examples
    --------
    >>> cl.maximum.accumulate([2, 1, 5, 3]).tolist()
    [2, 2, 5, 5]
    """
    name, values = _checked_name(function, "accumulate"), as_matrix(x)
    axis = check_axis(axis, values.ndim)
    if name in _TOTALS:
        return (cumsum if name == "add" else cumprod)(values, axis, dtype, out)
    values = _in_result_type(function, values, dtype)
    if name == "subtract":
        return stored(cumsum(_negated_after_first(values, axis), axis, values.dtype), out)
    totals = accumulate_rows(function, moveaxis(widened(values), axis, 0))
    return stored(row_major(moveaxis(totals, 0, axis)).astype(values.dtype, copy=False), out)


def at(function: Binary, x: Matrix, index: Any, values: Any, /) -> None:
    """Apply the function in place to ``x[index]`` and ``values``, each time that an index occurs.

    It takes the arguments of ``add_at``, and like that gives the same bits on every run.

    Examples
    --------
    >>> peaks = cl.zeros(3)
    >>> cl.maximum.at(peaks, [0, 2, 0], [4.0, 2.0, 1.0])
    >>> peaks.tolist()
    [4.0, 0.0, 2.0]
    """
    name, target = _checked_name(function, "at"), as_destination(x, "x")
    if name == "add":
        return add_at(x, index, values)
    check_writable(target)
    given = values if as_number(values) is not None else as_matrices(x, values)[1]
    operand = asarray(given, result_type(x, given), engine=x.engine)
    if name == "subtract":
        return add_at(x, index, -operand)
    operand = widened(_in_result_type(function, operand, None)).copy()
    if kind_of(operand.dtype) > kind_of(x.dtype):
        check_storable(operand.dtype, x.dtype)
    selection = select(target, unwrapped(index))
    if selection.indices:
        return update_rows(selection, operand._view, row_updater(function))
    part = Matrix(selection.view)
    part[...] = function(part, broadcast_to(operand, part.shape))


def add_methods() -> None:
    """Give each binary function its methods. The package calls this once."""
    for function in BINARY_FUNCTIONS:
        for method in (outer, reduce, accumulate, at):
            setattr(function, method.__name__, MethodType(method, function))


def _checked_name(function: Binary, method: str) -> str:
    if (name := function.__name__) not in _REORDERABLE:
        raise ArgumentError(
            f"cuelist has no {name}.{method}: its result depends on the order of the steps, so "
            f"they cannot run in parallel. Call {name} in a loop, or use NumPy's on x.numpy()."
        )
    return name


def _in_result_type(function: Binary, x: Matrix, dtype: Any) -> Matrix:
    """Convert to `dtype`, or else to the type that the function gives for such operands."""
    values = x if dtype is None else x.astype(dtype, copy=False)
    # This also refuses the types that the function does not take.
    none = full(0, False, values.dtype, engine=x.engine)
    own = function(none, none).dtype
    if dtype is not None and own != values.dtype:
        raise DTypeError(f"{function.__name__} cannot give {values.dtype}; it gives {own}.")
    return values.astype(own, copy=False)


def _by_halves(function: Binary, x: Matrix, axis: Any, keepdims: bool, where: Any) -> Matrix:
    # Converting from another type turns -1 into all ones, even for an unsigned type.
    identity = asarray(_IDENTITIES[function.__name__], engine=x.engine).astype(x.dtype)
    if (mask := mask_for(x, where)) is not None:
        x = elementwise.where(mask, x, identity)
    axes, keeps = axes_or_all(axis, x.ndim), flag(keepdims, "keepdims")
    shape = [1 if n in axes else size for n, size in enumerate(x.shape) if keeps or n not in axes]
    rows = moveaxis(x, axes, range(len(axes))).reshape(prod(x.shape[n] for n in axes), prod(shape))
    total = reduce_rows(function, rows) if len(rows) else broadcast_to(identity, prod(shape))
    return function(total, identity).reshape(shape)[()]


def _negated_after_first(x: Matrix, axis: int) -> Matrix:
    return concat([along(x, axis, 0, 1), -along(x, axis, 1, None)], axis)


def _difference(x: Matrix, axis: Any, keepdims: bool, initial: Any, where: Any) -> Matrix:
    """Return `initial`, or else the first value, minus all the others."""
    axes = axes_or_all(axis, x.ndim)
    if len(axes) > 1:
        raise ArgumentError("subtract.reduce takes one axis, since several have no one order.")
    if initial is None and where is not True:
        raise ArgumentError("With where, subtract.reduce needs initial to subtract from.")
    if initial is not None:
        x = -x
    elif axes and not x.shape[axes[0]]:
        raise ShapeError(f"subtract.reduce has no value over an empty axis of {x.shape}.")
    elif axes:
        x = _negated_after_first(x, axes[0])
    return reductions.sum(x, axes, x.dtype, None, keepdims, initial, where)
