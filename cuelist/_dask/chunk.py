"""The matrix that Dask holds. NumPy's functions work on it on the device."""

import inspect
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

import cuelist as cl
from cuelist._dask.functions import FUNCTIONS, UFUNCS, NeedsHost, astype
from cuelist._dask.memory_order import copy_in_order, outermost_first, reordered
from cuelist._jit.trees import map_arrays
from cuelist.engine.errors import DTypeError

# The methods that are NumPy's functions of the same name, and those that stay a matrix's.
NUMPY_METHODS = """all any argmax argmin argsort clip cumprod cumsum diagonal dot max mean min
    nonzero prod ravel repeat round searchsorted squeeze std sum swapaxes take trace var"""
MATRIX_METHODS = "__getitem__ __copy__ __deepcopy__ argpartition choose compress transpose"
# These change their first argument.
WRITERS = "at", "copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask"

_signature = cache(inspect.signature)


class Chunk(NDArrayOperatorsMixin, cl.Matrix):
    """A matrix that acts as a NumPy array does, which is what Dask expects of a chunk.

    Dask has already worked out each result's type by NumPy's rules, so a chunk promotes by those
    rules and not by cuelist's. A function that cuelist lacks runs on the host, with a warning.
    """

    __slots__ = ()
    __array_priority__ = 100.0  # Dask picks a function by the operand with the highest

    @property
    def T(self) -> "Chunk":  # noqa: N802 (NumPy's name)
        return Chunk(super().T._view)

    @property
    def mT(self) -> "Chunk":  # noqa: N802 (NumPy's name)
        return Chunk(super().mT._view)

    def astype(self, dtype: Any, *arguments: Any, **options: Any) -> "Chunk":
        plain = cl.Matrix(self._view)
        result = astype(plain, dtype, *arguments, **options)
        return self if result is plain else as_chunk(result)

    def copy(self, order: Any = "C") -> "Chunk":
        return as_chunk(copy_in_order(cl.Matrix(self._view), order))

    def conj(self) -> "Chunk":
        return as_chunk(super().conj()) if self.dtype.kind == "c" else self

    conjugate = conj

    def _part(self, part: int) -> "Chunk":
        return as_chunk(super()._part(part))

    def reshape(self, *shape: Any, order: Any = "C") -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, order=order)

    def flatten(self, order: Any = "C") -> Any:
        return np.ravel(self, order=order).copy()

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        function = UFUNCS.get(ufunc.__name__)
        if method != "__call__" or function is None or options.keys() - {"dtype", "out"}:
            return _on_host(getattr(ufunc, method), ufunc.__name__, inputs, options)
        kinds = [type(x) if type(x) in (int, float, complex) else _dtype_of(x) for x in inputs]
        (out,), wanted = _outs(options), options.get("dtype")
        signature = (*[None] * len(inputs), None if wanted is None else np.dtype(wanted))
        # Given the type of `out`, NumPy refuses a result that it would not store there.
        stored = None if out is None else out.dtype
        *types, result = ufunc.resolve_dtypes((*kinds, stored), signature=signature)
        operands = [
            x if type(x) is int and dtype.kind in "iu" else _plain(x, dtype, self.engine)
            for x, dtype in zip(inputs, types, strict=True)
        ]
        value = function(*operands).astype(result, copy=False)
        if out is None:
            return Chunk(value._view)
        out[...] = value
        return out

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if not all(issubclass(kind, cl.Matrix | np.ndarray) for kind in types):
            return NotImplemented
        if function not in FUNCTIONS:
            return _on_host(function, function.__name__, arguments, options)
        needed = {k: value for k, value in options.items() if not _is_default(function, k, value)}
        if _binds(FUNCTIONS[function], arguments, needed):
            plain, needed = map_arrays((arguments, needed), _unwrapped)
            with suppress(NeedsHost):
                return as_chunks(FUNCTIONS[function](*plain, **needed))
        return _on_host(function, f"{function.__name__} with these arguments", arguments, options)

    def __reduce__(self) -> tuple[Any, ...]:
        return as_chunk, (self.numpy(),)


def _giving_chunks(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def wrapper(self: Chunk, *arguments: Any, **options: Any) -> Any:
        return as_chunks(method(cl.Matrix(self._view), *arguments, **options))

    return wrapper


for _name in MATRIX_METHODS.split():
    setattr(Chunk, _name, _giving_chunks(getattr(cl.Matrix, _name)))
for _name in NUMPY_METHODS.split():
    setattr(Chunk, _name, getattr(np, _name))


def as_chunk(values: Any) -> Chunk:
    """Wraps a matrix as a chunk, without a copy. An array is copied to the current engine first."""
    return Chunk(
        (values if isinstance(values, cl.Matrix) else cl.asarray(np.asarray(values)))._view
    )


def as_chunks(tree: Any) -> Any:
    return map_arrays(tree, as_chunk)


def _is_default(function: Any, option: str, value: Any) -> bool:
    """Whether NumPy does the same without this keyword."""
    if option == "order" and function in (np.ravel, np.reshape):
        return bool(value == "C")
    return value is np._NoValue or (option == "out" and value is None)


def _binds(function: Any, arguments: Any, options: Any) -> bool:
    try:
        _signature(function).bind(*arguments, **options)
    except TypeError:
        return False
    return True


def _unwrapped(x: Any) -> Any:
    return cl.Matrix(x._view) if isinstance(x, Chunk) else x


def _dtype_of(x: Any) -> Any:
    return x.dtype if isinstance(x, cl.Matrix) else np.asarray(x).dtype


def _plain(x: Any, dtype: Any, engine: cl.Engine) -> Any:
    if isinstance(x, cl.Matrix):
        return cl.Matrix(x._view).astype(dtype, copy=False)
    return float(x) if type(x) is float else cl.asarray(x, dtype, engine=engine)


def _outs(options: Any) -> tuple[Any, ...]:
    out = options.get("out")
    return out if isinstance(out, tuple) else (out,)


def _on_host(function: Any, name: str, arguments: Any, options: Any) -> Any:
    """Runs a NumPy function on host copies of the chunks, and returns its results as chunks."""
    sizes = []

    def download(x: Any) -> Any:
        if isinstance(x, cl.Matrix):
            sizes.append(x.size)
            # The same order in memory, which order="K" and order="A" follow.
            copy = reordered(x, outermost_first(x, "K", x.ndim), cl.Matrix.numpy)
            copy.flags.writeable = False  # a write to it would be lost
            return copy
        return x

    written = *_outs(options), *arguments[: function.__name__ in WRITERS]
    if any(isinstance(x, cl.Matrix) for x in written):
        raise DTypeError(f"np.{name} cannot write to a chunk on the device.")
    arguments, options = map_arrays((arguments, options), download)
    if max(sizes, default=0) > 1:  # Dask tries each function on empty arrays first
        warnings.warn(
            f"cuelist lacks np.{name}, so it runs on the host.", RuntimeWarning, stacklevel=3
        )
    return as_chunks(function(*arguments, **options))
