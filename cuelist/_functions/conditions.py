"""Functions that choose values, or formulas, by conditions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cuelist._array.coercion import as_matrices, promoted
from cuelist._array.matrix import Matrix, asarray, stored
from cuelist._array.operands import runtime_among
from cuelist._functions.create import zeros, zeros_like
from cuelist._functions.elementwise import where
from cuelist._functions.index_arguments import as_indices, left_in_place, on_device, true_places
from cuelist._functions.joining import stack
from cuelist._functions.select import take
from cuelist._functions.views import flat_or_axis, row_major
from cuelist.engine import dtypes
from cuelist.engine.engine import engine_of
from cuelist.engine.errors import ArgumentError, DTypeError, OutOfRangeError, ShapeError, StateError
from cuelist.engine.layout import Layout
from cuelist.engine.runtime.recording import Recording
from cuelist.ops.checks import check_choice
from cuelist.ops.elementwise.operation import Apply
from cuelist.ops.refusal import refuse_where


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Matrix:
    """Take each element from the first choice whose condition is true there.

    Parameters
    ----------
    condlist : sequence of array_like of bool
        The conditions.
    choicelist : sequence of array_like
        The values for each condition.
    default : array_like
        The value where no condition is true.

    Returns
    -------
    Matrix
        A new matrix of the shape that all of these broadcast to, in the type that the choices and
        the default would have in arithmetic together.

    Examples
    --------
    >>> x = cl.arange(5)
    >>> cl.select([x < 1, x < 3], [-1, 10 * x], 7).tolist()
    [-1, 10, 20, 7, 7]
    """
    given, choices = _items(condlist, "condlist"), _items(choicelist, "choicelist")
    if not given or len(given) != len(choices):
        raise ArgumentError(
            f"select needs one or more conditions, and a choice for each; got {len(given)} "
            f"conditions and {len(choices)} choices."
        )
    partners = [x for x in (*choices, default) if isinstance(x, Matrix)]
    conditions = as_matrices(*given, *partners)[: len(given)]
    if other_types := {x.dtype.name for x in conditions} - {"bool"}:
        raise DTypeError(f"A condition holds bools; got {min(other_types)}. Compare it with 0.")
    # A bool changes no type. It is here to bring numbers and lists to the conditions' engine.
    false = zeros((), dtypes.boolean, engine=conditions[0].engine)
    _, result, *values = promoted(false, default, *choices)
    for condition, value in zip(conditions[::-1], values[::-1], strict=True):
        result = where(condition, value, result)
    return result


def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Matrix:
    """Evaluate a function that has a different formula wherever each of some conditions is true.

    Parameters
    ----------
    x : array_like
        The arguments of the function.
    condlist : array_like of bool, or a sequence of them
        The conditions, each in the shape of ``x``. Where several are true, the last one counts.
    funclist : sequence of callable or number
        For each condition a constant, or a function that gets a vector of the elements where it is
        true. One more item applies where no condition is true. Without it, those elements are 0.
    *args, **kw
        Further arguments for each function.

    Returns
    -------
    Matrix
        A new matrix with the shape and type of ``x``.

    Notes
    -----
    Picking the elements for a function waits for the device. Inside a capture, each function gets
    all the elements instead, and the results that do not apply are dropped. It must then work
    element by element: anything else, such as a mean, raises ``StateError``, and the length of its
    argument is ``x.size``. ``select`` never waits.

    Examples
    --------
    >>> x = cl.asarray([-2.0, 0.5, 3.0])
    >>> cl.piecewise(x, [x < 0, x > 1], [lambda v: -v, 1, lambda v: v * v]).tolist()
    [2.0, 0.25, 1.0]
    """
    given = list(condlist) if _rank(condlist) > _rank(x) else [condlist]
    x, *masks = as_matrices(x, *given)
    if not masks or any(mask.shape != x.shape for mask in masks):
        shapes = [mask.shape for mask in masks]
        raise ShapeError(f"piecewise needs conditions of the shape {x.shape}; got {shapes}.")
    conditions = [mask.astype(dtypes.boolean, copy=False).reshape(-1) for mask in masks]
    pieces = _items(funclist, "funclist")
    if len(pieces) == len(conditions) + 1:
        conditions.append(~stack(conditions).any(0))
    if len(pieces) != len(conditions):
        count = len(conditions)
        raise ArgumentError(f"funclist needs {count} or {count + 1} items; got {len(pieces)}.")
    flat, recording = x.reshape(-1), x._view.runtime.recording
    result = zeros_like(flat)
    for condition, piece in zip(conditions, pieces, strict=True):
        if not callable(piece):
            result[condition] = piece
        elif recording:
            values = _call_on_all(recording, piece, flat.copy(), *args, **kw)
            result = where(condition, asarray(values, x.dtype, engine=x.engine), result)
        elif (places := true_places(condition, "piecewise")).size:
            result[places] = piece(flat[places], *args, **kw)
    return result.reshape(x.shape)


def choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> Matrix:
    """Take each element from the one of several operands whose number stands at that place.

    Parameters
    ----------
    a : array_like of int
        For each element, the number of a choice.
    choices : sequence of array_like
        The operands, which broadcast with ``a``.
    out : Matrix, optional
        Where to store the result. It must have the result's shape.
    mode : {"raise", "wrap", "clip"}
        What to do with a number that is out of range.

    Returns
    -------
    Matrix
        The chosen values, in the type of arithmetic on all the choices.

    Raises
    ------
    ArgumentError
        If a number is out of range. For one in a matrix, that comes at the next wait or read.

    Examples
    --------
    >>> cl.choose([1, 0, 1], [[1, 2, 3], [10, 20, 30]]).tolist()
    [10, 2, 30]
    """
    options = _items(choices, "choices")
    if not options:
        raise ArgumentError("choose needs one or more choices.")
    engine = engine_of(runtime_among([a, *options]))
    given = left_in_place(a, "a")
    given = given.astype(dtypes.int64) if given.dtype == dtypes.boolean else given
    numbers = on_device(as_indices(given, "a"), engine).astype(dtypes.int64, copy=False)
    last, mode = len(options) - 1, check_choice(mode, "mode", "raise", "wrap", "clip")
    valid = numbers % len(options) if mode == "wrap" else numbers.clip(0, last)
    result = select([valid == number for number in range(len(options))], options, False)
    if mode == "raise" and result.size:
        message = f"choose has the choices 0 to {last}, but got another number."
        if not isinstance(a, Matrix) and not 0 <= np.min(a) <= np.max(a) <= last:
            raise ArgumentError(message)
        refuse_where(row_major(valid != numbers)._view, ArgumentError, message, result=result._view)
    return stored(result, out)


def compress(condition: Any, a: Any, axis: int | None = None) -> Matrix:
    """Copy the entries along an axis at which a condition is true.

    Parameters
    ----------
    condition : array_like
        A vector. If it is shorter than the axis, the entries past its end are left out.
    a : array_like
        The matrix to take from.
    axis
        The axis to take along. By default ``a`` is flattened first.

    Returns
    -------
    Matrix
        A new matrix of the type of ``a``.

    Notes
    -----
    With a condition in a matrix, the shape of the result depends on the data. The call then waits
    for the device, and inside a capture raises ``StateError``.

    Examples
    --------
    >>> cl.compress([False, True], [[1, 2], [3, 4]], axis=1).tolist()
    [[2], [4]]
    """
    mask = left_in_place(condition, "condition")
    places = true_places(mask, "compress")
    if isinstance(places, Matrix) and not isinstance(a, Matrix):
        a = asarray(a, engine=places.engine)
    x, axis = flat_or_axis(a, axis)
    if mask.size > (length := x.shape[axis]) and mask[length:].any():
        raise OutOfRangeError(f"The condition is true past the end of an axis of size {length}.")
    return take(x, places, axis)


def extract(condition: Any, arr: Any) -> Matrix:
    """Copy the elements at which a condition is true, after flattening both.

    Parameters
    ----------
    condition : array_like
        The elements to take are those where it is not zero.
    arr : array_like
        The matrix to take from.

    Returns
    -------
    Matrix
        A new vector of the type of ``arr``.

    Notes
    -----
    With a condition in a matrix, the shape of the result depends on the data. The call then waits
    for the device, and inside a capture raises ``StateError``.

    Examples
    --------
    >>> x = cl.arange(6).reshape(2, 3)
    >>> cl.extract(x % 2, x).tolist()
    [1, 3, 5]
    """
    return compress(left_in_place(condition, "condition").reshape(-1), arr)


def _items(sequence: Any, name: str) -> list[Any]:
    if not isinstance(sequence, list | tuple) and not getattr(sequence, "ndim", 0):
        raise ArgumentError(f"{name} is a sequence; got {sequence!r:.60}.")
    return list(sequence)


def _rank(value: Any) -> int:
    """Return the number of axes, counting the lists around a matrix without reading it."""
    if isinstance(value, list | tuple | range):
        return 1 + (_rank(value[0]) if value else 0)
    return getattr(value, "ndim", 0)


def _call_on_all(
    recording: Recording, function: Callable[..., Any], x: Matrix, /, *args: Any, **kw: Any
) -> Any:
    """Call a function on a whole vector, and refuse it unless it works element by element.

    Only then is each result the same as if the function had been given just some of the elements.
    So whatever is computed from ``x`` may be read only whole, in order, and by element-wise steps.
    """

    def is_whole(layout: Layout) -> bool:
        return layout.shape == x.shape and (x.size < 2 or layout.strides[0] > 0)

    start = len(recording.entries)
    result = function(x, *args, **kw)
    derived, is_elementwise = {id(x._view.buffer)}, True
    for step, buffers, _ in recording.entries[start:]:
        reads = [
            layout
            for layout, buffer in zip(step.reads, buffers, strict=False)
            if id(buffer) in derived
        ]
        if reads:
            is_elementwise &= isinstance(step.operation, Apply) and all(map(is_whole, reads))
            derived.update(map(id, buffers[len(step.reads) :]))
    if isinstance(result, Matrix) and id(result._view.buffer) in derived:
        is_elementwise &= is_whole(result._view.layout)
    if not is_elementwise:
        raise StateError(
            "Inside a capture, a jit function or a loop body, each function of piecewise must work "
            "element by element. Compute the pieces yourself, and pass them to cl.select."
        )
    return result
