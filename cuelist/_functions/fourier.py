"""Checks the arguments of the Fourier transforms, and gives their results NumPy's types."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod, sqrt
from typing import Any

from cuelist._array.matrix import Matrix
from cuelist._array.operands import as_destination, as_operands
from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError
from cuelist.engine.layout import Shape
from cuelist.engine.runtime.runtime import View
from cuelist.ops import checks
from cuelist.ops.elementwise.record import apply, as_type, assign
from cuelist.ops.fft.record import transform
from cuelist.ops.fft.stages import AxisTransform
from cuelist.ops.promotion import as_float, check_storable

# Each names the direction whose sums are divided by the number of points. "ortho" shares that out.
NORMS = "backward", "ortho", "forward"


def along_one_axis(
    a: Any, n: Any, axis: Any, norm: Any, out: Any, *, is_inverse: bool, is_real: bool = False
) -> Matrix:
    """Return `fft`, `ifft`, `rfft` or `irfft`."""
    view = _operand(a, out)
    is_usual = type(axis) is int and (n is None or type(n) is int)
    resolve = _usual_transform if is_usual else _axis_transform
    transforms = (resolve(view.layout.shape, axis, n, is_real, is_inverse),)
    return _deliver(_transformed(view, transforms, is_inverse, _norm(norm), out), out)


def along_axes(
    a: Any, s: Any, axes: Any, norm: Any, out: Any, *, is_inverse: bool, is_real: bool = False
) -> Matrix:
    """Return `fftn`, `ifftn`, `rfftn` or `irfftn`."""
    view, norm = _operand(a, out), _norm(norm)
    is_usual = s is None and (axes is None or (type(axes) is tuple and axes == (-2, -1)))
    resolve = _usual_transforms if is_usual else _axis_transforms
    transforms = resolve(view.layout.shape, s, axes, is_real, is_inverse)
    return _deliver(
        _transformed(view, transforms, is_inverse, norm, out) if transforms else view, out
    )


def hermitian(a: Any, n: Any, axis: Any, norm: Any, out: Any, *, gives_real: bool) -> Matrix:
    """Return `hfft` or `ihfft`: a real transform in the other direction, of or as a conjugate."""
    view, opposite_norm = _operand(a, out), NORMS[2 - NORMS.index(_norm(norm))]
    transforms = (_axis_transform(view.layout.shape, axis, n, True, gives_real),)
    if gives_real and view.layout.dtype.kind == "c":
        view = apply("conj", view)
    result = _transformed(view, transforms, gives_real, opposite_norm, out)
    return _deliver(result if gives_real else apply("conj", result), out)


def _operand(a: Any, out: Any) -> View:
    if type(a) is Matrix:
        return a._view
    (operand,) = as_operands(a, out=out)
    assert isinstance(operand, View)
    return operand


def _norm(norm: Any) -> str:
    return "backward" if norm is None else checks.check_choice(norm, "norm", *NORMS)


def _listed(values: Any, name: str) -> Sequence[Any]:
    if getattr(values, "ndim", 0) != 1 and not isinstance(values, Sequence):
        raise ArgumentError(f"{name} is a sequence of integers; got {values!r:.60}.")
    return list(values)


def _axis_transform(
    shape: Shape, axis: Any, length: Any, is_halved: bool, is_inverse: bool
) -> AxisTransform:
    axis = checks.check_axis(axis, len(shape))
    if length is not None:
        return AxisTransform(
            axis, checks.integer(length, "The length of a transform", 1), is_halved
        )
    length = 2 * (shape[axis] - 1) if is_halved and is_inverse else shape[axis]
    if length < 1:
        raise ShapeError(
            f"Axis {axis} of the shape {shape} is too short: the transform would have no points. "
            "Give its length as n or s."
        )
    return AxisTransform(axis, length, is_halved)


def _axis_transforms(
    shape: Shape, s: Any, axes: Any, is_real: bool, is_inverse: bool
) -> tuple[AxisTransform, ...]:
    """Return the transforms in NumPy's order, which matters if an axis is named twice."""
    lengths = None if s is None else _listed(s, "s")
    if axes is None:
        axes = range(-len(shape if lengths is None else lengths), 0)
    axes = [checks.check_axis(axis, len(shape)) for axis in _listed(axes, "axes")]
    if lengths is None:
        lengths = [None] * len(axes)
    elif len(lengths) != len(axes):
        raise ShapeError(f"s has one length for each of the axes; got s={s} and axes={axes}.")
    if is_real and not axes:
        raise ShapeError("A real transform needs at least one axis; got none.")
    transforms = []
    for number, (axis, length) in enumerate(zip(axes, lengths, strict=True), 1):
        keeps_length = length is not None and checks.integer(length, "A length in s") == -1
        is_halved = is_real and number == len(axes)
        wanted = shape[axis] if keeps_length else length
        transforms.append(_axis_transform(shape, axis, wanted, is_halved, is_inverse))
    return tuple(transforms if is_real and is_inverse else transforms[::-1])


# The checks take as long as recording does. Only the usual arguments are sure to be hashable.
_usual_transform = lru_cache(maxsize=1024)(_axis_transform)
_usual_transforms = lru_cache(maxsize=1024)(_axis_transforms)


def _transformed(
    view: View, transforms: tuple[AxisTransform, ...], is_inverse: bool, norm: str, out: Any
) -> View:
    """Return the result. `out` is not written here, but may ask for double precision."""
    is_double = isinstance(out, Matrix) and dtypes.real_type(out.dtype) == dtypes.float64
    real_type, precision, scale = _types_and_scale(
        view.layout.dtype, transforms, is_inverse, norm, view.runtime.default_float, is_double
    )
    result = transform(view, transforms, precision, is_inverse=is_inverse, scale=scale)
    # As in NumPy, a real result goes back to 16 bits unless a complex transform came before it.
    is_rounded = result.layout.dtype.kind != "c" and len(transforms) == 1 and out is None
    return as_type(result, real_type) if is_rounded else result


@lru_cache(maxsize=1024)
def _types_and_scale(
    dtype: dtypes.DType,
    transforms: tuple[AxisTransform, ...],
    is_inverse: bool,
    norm: str,
    default_float: dtypes.DType,
    is_double: bool,
) -> tuple[dtypes.DType, dtypes.DType, float]:
    """Return the float type of a real result, the one to compute in, and the result's factor."""
    if dtype.kind == "c" and transforms[0].is_halved and not is_inverse:
        raise DTypeError(
            f"A transform of real numbers does not take {dtype.name}. Pass .real, or use fft, fft2 "
            "or fftn, which take complex numbers."
        )
    scale = 1.0
    if norm != ("forward" if is_inverse else "backward"):
        size = prod([each.length for each in transforms])
        scale /= sqrt(size) if norm == "ortho" else size
    real_type = dtypes.float64 if is_double else dtypes.real_type(as_float(dtype, default_float))
    return real_type, dtypes.arithmetic_type(real_type), scale


def _deliver(result: View, out: Any) -> Matrix:
    if out is None:
        return Matrix(result)
    target = as_destination(out, "out")
    if target.layout.shape != result.layout.shape:
        raise ShapeError(
            f"out has the shape {target.layout.shape}, but the result has {result.layout.shape}."
        )
    check_storable(result.layout.dtype, target.layout.dtype)
    assign(target, result)
    return out
