"""The matrix that users hold."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from operator import getitem
from types import ModuleType
from typing import Any

import numpy as np

from cuelist._array import dlpack
from cuelist._array.operands import (
    as_assigned,
    as_operand,
    as_views,
    engine_for,
    is_numeric,
    runtime_of,
    snapshot,
)
from cuelist._array.power import check_exponent, recorder_of
from cuelist._array.readable import Readable
from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array
from cuelist.engine.engine import Engine
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError
from cuelist.ops import arrange
from cuelist.ops.checks import flag
from cuelist.ops.elementwise.numpy_scalars import as_array, is_scalar
from cuelist.ops.elementwise.record import apply, convert
from cuelist.ops.elementwise.table import FUNCTIONS
from cuelist.ops.gemm.record import matmul
from cuelist.ops.indexing import brackets as indexing
from cuelist.ops.promotion import DEFAULT_TYPES, check_storable
from cuelist.ops.reduce.record import reduce_as

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


def _unary(name: str) -> Callable[[Matrix], Matrix]:
    return lambda self: Matrix(apply(name, self._view))


def _binary(name: str, *, reflected: bool = False) -> Callable[[Matrix, Any], Matrix]:
    is_compared, is_equality = FUNCTIONS[name].gives_bool, name in ("equal", "not_equal")
    record = recorder_of(name)

    def operator(self: Matrix, other: Any) -> Matrix:
        if type(other) is Matrix:
            other = other._view
        elif type(other) not in DEFAULT_TYPES:
            if is_equality and not is_numeric(other):
                return NotImplemented  # type: ignore[no-any-return]
            given, other = other, as_operand(other, self, is_compared=is_compared)
            if name == "pow" and not reflected:
                check_exponent(self._view, other, given)
        return Matrix(
            record(name, other, self._view) if reflected else record(name, self._view, other)
        )

    return operator


def _arithmetic(name: str) -> tuple[Callable[[Matrix, Any], Matrix], ...]:
    """The plain, the reflected and the in-place operator."""
    plain, record = _binary(name), recorder_of(name)

    def in_place(self: Matrix, other: Any) -> Matrix:
        view = self._view
        if not view.layout.shape and is_scalar(view):
            return plain(self, other)
        operand = as_operand(other, self)
        if name == "pow":
            check_exponent(view, operand, other)
        record(name, view, operand, out=view)
        return self

    return plain, _binary(name, reflected=True), in_place


def _reduction(kind: str) -> Callable[..., Matrix]:
    is_total = kind in ("sum", "prod", "mean")

    def method(
        self: Matrix,
        axis: Any = None,
        *,
        keepdims: bool = False,
        dtype: Any = None,
        out: Any = None,
    ) -> Matrix:
        # np.sum(x) and its kin call this with `dtype` and `out`.
        if dtype is not None and not is_total:
            raise DTypeError(f"{kind} takes no dtype. Convert its result with .astype().")
        if out is None:
            return Matrix(reduce_as(kind, self._view, axis, keepdims, dtype))
        if not isinstance(out, Matrix | np.ndarray):
            raise DTypeError(f"out is a matrix or an array; got {out!r:.60}.")
        if is_total and dtype is None and out.dtype == dtypes.float64:
            dtype = dtypes.float64  # the caller has asked for those digits
        _store(Matrix(reduce_as(kind, self._view, axis, keepdims, dtype)), out)
        return out  # type: ignore[return-value]

    method.__name__, method.__qualname__ = kind, f"Matrix.{kind}"
    method.__doc__ = f"The same as cl.{kind}."
    return method


def _store(result: Matrix, out: Matrix | Array) -> None:
    if out.shape != result.shape:
        raise ShapeError(f"out has the shape {out.shape}, but the result has {result.shape}.")
    out[...] = result


@cache
def _package() -> ModuleType:
    return import_module("cuelist")


def _function(name: str) -> Callable[..., Any]:
    """A public function as a method. Those are built on this class, so it is found at the call."""

    def method(self: Matrix, *arguments: Any, **options: Any) -> Any:
        return getattr(_package(), name)(self, *arguments, **options)

    method.__name__, method.__qualname__ = name, f"Matrix.{name}"
    method.__doc__ = f"The same as cl.{name}."
    return method


class Matrix(Readable):
    """An array of rank 0 to 8 on an engine's device. `cl.asarray`, `cl.zeros` and others make one.

    Operations on it are recorded. Reading it on the host submits them and waits.
    """

    __slots__ = ()

    @property
    def T(self) -> Matrix:  # noqa: N802 (NumPy's name)
        """A view with the axes reversed."""
        return Matrix(arrange.transpose(self._view)) if self._view.layout.shape else self

    @property
    def mT(self) -> Matrix:  # noqa: N802 (NumPy's name)
        """A view with the last two axes swapped."""
        return Matrix(arrange.swap_last_axes(self._view))

    def transpose(self, *axes: Any) -> Matrix:
        """A view with the axes in this order, or reversed if none is given."""
        view = arrange.transpose(self._view, axes[0] if len(axes) == 1 else axes or None)
        return Matrix(view) if view.layout.shape else self

    def reshape(self, *shape: Any) -> Matrix:
        """A view if strides allow one, else a copy. One size may be -1."""
        view = arrange.reshape(self._view, shape[0] if len(shape) == 1 else shape)
        if self._view.layout.shape or not is_scalar(self._view):
            return Matrix(view)
        return Matrix(convert(view)) if view.layout.shape else self

    def copy(self) -> Matrix:
        """A contiguous matrix with storage of its own."""
        return Matrix(convert(self._view))

    def astype(self, dtype: Any, *, copy: bool = True) -> Matrix:
        """A copy in another type."""
        dtype = dtypes.resolve(dtype)
        return (
            self
            if not flag(copy, "copy") and dtype == self.dtype
            else Matrix(convert(self._view, dtype))
        )

    def flatten(self) -> Matrix:
        """A copy with one axis."""
        return self.copy().reshape(-1)

    def conj(self) -> Matrix:
        """This matrix, since every type is real."""
        return self

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, axis: int = -1, kind: str | None = None) -> None:
        """Sorts in place."""
        self[...] = _function("sort")(self, axis, kind)

    def take(self, indices: Any, axis: int | None = None) -> Matrix:
        """`cl.take`, but by default from the flattened matrix, as in NumPy."""
        taken: Matrix = _function("take")(self.reshape(-1) if axis is None else self, indices, axis)
        return taken

    def to_device(self, device: Any, /, *, stream: None = None) -> Matrix:
        """This matrix if it is on that engine, and otherwise a copy there."""
        if stream is not None:
            raise ArgumentError(f"An engine has its own stream; got stream={stream!r}.")
        target = self.engine if str(device) == self.engine.device else engine_for(None, device)
        return self if target is self.engine else asarray(self, engine=target)

    sum, mean, max, min = map(_reduction, ("sum", "mean", "max", "min"))
    argmax, argmin, any, all = map(_reduction, ("argmax", "argmin", "any", "all"))
    prod = _reduction("prod")
    std, var, cumsum, cumprod = map(_function, ("std", "var", "cumsum", "cumprod"))
    dot, trace, diagonal, clip, round = map(
        _function, ("dot", "trace", "diagonal", "clip", "round")
    )
    ravel, squeeze, swapaxes, repeat = map(_function, ("ravel", "squeeze", "swapaxes", "repeat"))
    argsort, nonzero, searchsorted = map(_function, ("argsort", "nonzero", "searchsorted"))

    __neg__, __pos__, __abs__ = map(_unary, ("negative", "positive", "abs"))
    __invert__ = _unary("bitwise_invert")
    __add__, __radd__, __iadd__ = _arithmetic("add")
    __sub__, __rsub__, __isub__ = _arithmetic("subtract")
    __mul__, __rmul__, __imul__ = _arithmetic("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic("floor_divide")
    __mod__, __rmod__, __imod__ = _arithmetic("remainder")
    __pow__, __rpow__, __ipow__ = _arithmetic("pow")
    __and__, __rand__, __iand__ = _arithmetic("bitwise_and")
    __or__, __ror__, __ior__ = _arithmetic("bitwise_or")
    __xor__, __rxor__, __ixor__ = _arithmetic("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _arithmetic("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _arithmetic("bitwise_right_shift")
    __lt__, __le__, __gt__, __ge__ = map(
        _binary, ("less", "less_equal", "greater", "greater_equal")
    )
    __eq__, __ne__ = map(_binary, ("equal", "not_equal"))  # type: ignore[assignment]
    __hash__ = None  # type: ignore[assignment]

    def __divmod__(self, other: Any) -> tuple[Matrix, Matrix]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Matrix, Matrix]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def __matmul__(self, other: Any) -> Matrix:
        a, b = (self._view, other._view) if type(other) is Matrix else as_views(self, other)
        return Matrix(matmul(a, b, a.runtime.precision))

    def __rmatmul__(self, other: Any) -> Matrix:
        a, b = as_views(other, self)
        return Matrix(matmul(a, b, a.runtime.precision))

    def __imatmul__(self, other: Any) -> Matrix:
        a, b = as_views(self, other)
        if a.layout.dtype == b.layout.dtype:
            matmul(a, b, a.runtime.precision, a)
        else:
            product = Matrix(matmul(a, b, a.runtime.precision))
            check_storable(product.dtype, self.dtype)
            _store(product, self)
        return self

    def __getitem__(self, index: Any) -> Matrix:
        if type(index) is int:
            return Matrix(indexing.read_row(self._view, index))
        return Matrix(indexing.read(self._view, unwrapped(index)))

    def __setitem__(self, index: Any, value: Any) -> None:
        indexing.write(self._view, unwrapped(index), as_assigned(value, self._view))

    def __len__(self) -> int:
        if not self.shape:
            raise DTypeError("A 0-d matrix has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Matrix]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, *API_VERSIONS):
            raise ArgumentError(f"api_version is one of {API_VERSIONS}; got {api_version!r}.")
        return import_module("cuelist.array_api")

    def __copy__(self) -> Matrix:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Matrix:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        if is_scalar(self._view):
            return getitem, (Matrix(as_array(self._view)), ())
        return asarray, (self.numpy(),)


def unwrapped(index: Any) -> tuple[Any, ...]:
    if not isinstance(index, tuple):
        return (index._view if isinstance(index, Matrix) else index,)
    for item in index:
        if isinstance(item, Matrix):
            return tuple([item._view if isinstance(item, Matrix) else item for item in index])
    return index


def asarray(
    values: Any,
    dtype: Any = None,
    *,
    engine: Engine | None = None,
    device: Any = None,
    copy: bool | None = None,
) -> Matrix:
    """A new matrix with the values that an array, a tensor, a nested list or a number has now.

    A matrix is returned as it is, unless `dtype`, `engine` or `copy=True` needs a copy. With
    `copy=False` a tensor's memory is shared too, and whatever needs a copy is refused.
    """
    is_matrix, engine = isinstance(values, Matrix), engine_for(engine, device)
    runtime = values._view.runtime if is_matrix and engine is None else runtime_of(engine)
    dtype = None if dtype is None else dtypes.resolve(dtype)
    copy = None if copy is None else flag(copy, "copy")
    is_ours = is_matrix and values._view.runtime is runtime
    if is_ours and not copy and (dtype is None or dtype == values.dtype):
        if not is_scalar(values._view):
            return values  # type: ignore[no-any-return]
        if copy is False:
            return Matrix(as_array(values._view))
    if copy is not False:
        return Matrix(snapshot(values, runtime, dtype))
    if hasattr(values, "__dlpack__") and not is_ours:
        shared = Matrix(dlpack.share(values, runtime))
        if dtype is None or dtype == shared.dtype:
            return shared
    raise ArgumentError("copy=False needs a tensor of this type on the engine's device.")


# Pickles name this function, so they must find it wherever this file may move.
asarray.__module__ = "cuelist"
