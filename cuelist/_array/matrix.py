"""The matrix that users hold: a thin wrapper around one of the engine's views.

Its operators and most of its methods unwrap their operands, record an operation from `ops`, and
wrap the result. The other methods are public functions, which `complete_matrix` adds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from operator import getitem
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from cuelist._array import dlpack
from cuelist._array.complex_casts import real_parts_for_user
from cuelist._array.flat import FlatElements
from cuelist._array.missing_names import explain_missing_attributes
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
from cuelist.engine.engine import Engine
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError
from cuelist.ops import arrange
from cuelist.ops.checks import check_choice, flag, integer, integers
from cuelist.ops.complex_parts import IMAGINARY, REAL, part_of
from cuelist.ops.elementwise.numpy_scalars import as_array, is_scalar
from cuelist.ops.elementwise.record import apply, as_scalar, convert, full
from cuelist.ops.elementwise.table import FUNCTIONS
from cuelist.ops.gemm.record import matmul
from cuelist.ops.indexing import brackets as indexing
from cuelist.ops.promotion import DEFAULT_TYPES, check_convertible, check_storable

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
BY_ROWS = "C"  # the default `order`. A call that gets this very object can skip checking it

_FUNCTIONS_AS_METHODS = (
    "all", "any", "argmax", "argmin", "argpartition", "argsort", "choose", "clip", "cumprod",
    "cumsum", "diagonal", "dot", "max", "mean", "min", "nonzero", "prod", "put", "ravel", "repeat",
    "round", "searchsorted", "squeeze", "std", "sum", "swapaxes", "trace", "var",
)  # fmt: skip


def _unary(name: str) -> Callable[[Matrix], Matrix]:
    return lambda self: Matrix(apply(name, self._view))


def _binary(name: str, *, reflected: bool = False) -> Callable[[Matrix, Any], Matrix]:
    """Makes the operator for an element-wise function. `reflected` swaps its operands."""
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
    """Makes the plain, the reflected and the in-place operator for an element-wise function."""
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


def is_by_columns(x: Matrix, order: str, *as_stored: str) -> bool:
    """Whether NumPy's `order` means column-major. The orders `as_stored` follow the layout of x.

    Allow those only if they change no value, since NumPy might have stored x in another order.
    """
    if check_choice(order, "order", "C", "F", *as_stored) in as_stored:
        return not x._view.layout.is_contiguous and x.T._view.layout.is_contiguous
    return order == "F"


def stored(result: Matrix, out: Any) -> Matrix:
    """Returns `result`, or `out` after writing the result to it. `out` may be a NumPy array."""
    if out is None:
        return result
    if not isinstance(out, Matrix | np.ndarray):
        raise DTypeError(f"out is a matrix or an array; got {out!r:.60}.")
    if out.shape != result.shape:
        raise ShapeError(f"out has the shape {out.shape}, but the result has {result.shape}.")
    check_convertible(result.dtype, out.dtype)
    out[...] = result
    return out  # type: ignore[return-value]


def complete_matrix(
    public_names: Mapping[str, Any], load_array_api: Callable[[], ModuleType]
) -> None:
    """Gives Matrix the parts that come from the layers above it. The package calls this once.

    The public functions and the array API's namespace are built on Matrix, so this module cannot
    import them. Each function takes the matrix first, and so serves as a method just as it is.
    """
    for name in _FUNCTIONS_AS_METHODS:
        setattr(Matrix, name, public_names[name])
    Matrix._functions = public_names
    Matrix._load_array_api = staticmethod(load_array_api)
    explain_missing_attributes(Matrix)


class Matrix(Readable):
    """An array of 0 to 32 axes on an engine's device, also named ``cl.Array`` and ``cl.ndarray``.

    Make one with a function such as ``cl.asarray`` or ``cl.zeros``. Its type is one of the NumPy
    dtypes float64, float32, float16, bfloat16, int64, int32, int16, int8, uint64, uint32, uint16,
    uint8, bool, complex128 and complex64, which ``cl`` has under those names.

    Operations on a matrix are recorded, and run later. Attributes such as `shape` and `dtype` never
    submit or wait. Reading values on the host does both: that is `numpy`, `tolist` and `item`, and
    also ``float``, ``int``, ``bool``, ``print`` and ``np.asarray``.

    Notes
    -----
    Operators
        Arithmetic, comparisons, bitwise operators and ``@`` work as in NumPy, with their reflected
        and in-place forms.
    Indexing
        ``x[index]`` and ``x[index] = value`` take integers, slices, ``None`` and ``...``, which
        give views. They also take masks, and matrices, arrays or lists of integers.
    Scalars
        Where NumPy gives a scalar, such as for one element or a full reduction, the result is a
        0-d matrix that acts as one: ``+=`` rebinds its name instead of writing in place, and it can
        be a key of a dict.
    Protocols
        A matrix supports ``len``, iteration, ``copy``, pickling by value, DLPack and the array API
        standard.

    Examples
    --------
    >>> x = cl.asarray([[1.0, 2.0], [3.0, 4.0]])
    >>> y = x @ x.T + 1  # recorded: nothing has run yet
    >>> y[0] = 0
    >>> y.tolist()  # submits the work, and waits
    [[0.0, 0.0], [12.0, 26.0]]
    """

    __slots__ = ()

    @property
    def T(self) -> Matrix:  # noqa: N802 (NumPy's name)
        """A view with the axes reversed.

        Examples
        --------
        >>> cl.zeros((2, 3, 4)).T.shape
        (4, 3, 2)
        """
        return Matrix(arrange.transpose(self._view)) if self._view.layout.shape else self

    @property
    def mT(self) -> Matrix:  # noqa: N802 (NumPy's name)
        """A view with the last two axes swapped, which transposes each matrix of a batch.

        Examples
        --------
        >>> cl.zeros((2, 3, 4)).mT.shape
        (2, 4, 3)
        """
        return Matrix(arrange.swap_last_axes(self._view))

    @property
    def real(self) -> Matrix:
        """The real parts, as a view that can be written. A real matrix gives itself.

        Examples
        --------
        >>> z = cl.asarray([1 + 2j, 3 + 4j])
        >>> z.real *= 10
        >>> z.tolist()
        [(10+2j), (30+4j)]
        """
        return self._part(REAL) if self.dtype.kind == "c" else self

    @real.setter
    def real(self, values: Any) -> None:
        self._write_part(REAL, values)

    @property
    def imag(self) -> Matrix:
        """The imaginary parts, as a view that can be written. A real matrix gives read-only zeros.

        Examples
        --------
        >>> z = cl.zeros(2, cl.complex64)
        >>> z.imag = [1, 2]
        >>> z.tolist()
        [1j, 2j]
        """
        if self.dtype.kind == "c":
            return self._part(IMAGINARY)
        runtime = self._view.runtime
        runtime.require_values(self._view)
        zero = full(runtime, (), 0, self.dtype)
        return Matrix(zero if is_scalar(self._view) else arrange.broadcast_to(zero, self.shape))

    @imag.setter
    def imag(self, values: Any) -> None:
        if self.dtype.kind != "c":
            raise DTypeError(f"A {self.dtype} matrix has no imaginary parts. Use a complex type.")
        self._write_part(IMAGINARY, values)

    @property
    def flat(self) -> FlatElements:
        """The elements in row-major order, to index, to assign to, or to iterate over.

        Examples
        --------
        >>> x = cl.zeros((2, 2), cl.int32)
        >>> x.flat[::3] = 1
        >>> x.tolist()
        [[1, 0], [0, 1]]
        """
        return FlatElements(self)

    @flat.setter
    def flat(self, values: Any) -> None:
        self.flat[:] = values

    def _part(self, part: int) -> Matrix:
        view = part_of(self._view, part)
        return Matrix(as_scalar(view) if is_scalar(self._view) else view)

    def _write_part(self, part: int, values: Any) -> None:
        (Matrix(part_of(self._view, part)) if self.dtype.kind == "c" else self)[...] = values

    def transpose(self, *axes: Any) -> Matrix:
        """Return a view with the axes in another order.

        Parameters
        ----------
        *axes : int, or one tuple of int
            For each axis of the result, the axis that it comes from. By default they are reversed.

        Returns
        -------
        Matrix
            A view of the same storage.

        Examples
        --------
        >>> cl.zeros((2, 3, 4)).transpose(1, 0, 2).shape
        (3, 2, 4)
        """
        view = arrange.transpose(self._view, axes[0] if len(axes) == 1 else axes or None)
        return Matrix(view) if view.layout.shape else self

    def reshape(self, *shape: Any, order: str = "C") -> Matrix:
        """Return the same elements with another shape.

        Parameters
        ----------
        *shape : int, or one tuple of int
            The new sizes. One may be -1, which stands for whatever size is left.
        order : {"C", "F"}
            The order in which elements are counted: "C" by rows, and "F" by columns.

        Returns
        -------
        Matrix
            A view if the strides allow one, and otherwise a copy.

        Examples
        --------
        >>> cl.arange(6).reshape(2, -1).tolist()
        [[0, 1, 2], [3, 4, 5]]
        """
        if order is not BY_ROWS and is_by_columns(self, order):
            sizes = integers(shape[0] if len(shape) == 1 else shape, "A shape")
            return self.T.reshape(sizes[::-1]).T
        view = arrange.reshape(self._view, shape[0] if len(shape) == 1 else shape)
        if self._view.layout.shape or not is_scalar(self._view):
            return Matrix(view)
        return Matrix(convert(view)) if view.layout.shape else self

    def copy(self, order: str = "C") -> Matrix:
        """Copy the matrix on its device.

        Parameters
        ----------
        order : {"C", "F", "A", "K"}
            How the copy is stored: "C" by rows, and "F" by columns. The others are "F" if this
            matrix is stored by columns.

        Returns
        -------
        Matrix
            A matrix with storage of its own.

        Examples
        --------
        >>> x = cl.zeros(2)
        >>> kept = x.copy()
        >>> x += 1
        >>> kept.tolist()
        [0.0, 0.0]
        """
        if order is not BY_ROWS and is_by_columns(self, order, "A", "K"):
            return self.T.copy().T
        return Matrix(convert(self._view))

    def astype(self, dtype: Any, *, copy: bool = True) -> Matrix:
        """Convert the elements to another type.

        Parameters
        ----------
        dtype : dtype
            The type of the result.
        copy
            If False, a matrix that already has this type is returned itself.

        Returns
        -------
        Matrix
            The converted copy.

        Warns
        -----
        numpy.exceptions.ComplexWarning
            If it drops imaginary parts. Convert `real` instead to say that you mean it.

        Examples
        --------
        >>> cl.asarray([1.75, -2.5]).astype(cl.int32).tolist()
        [1, -2]
        """
        dtype = dtypes.resolve(dtype)
        if not flag(copy, "copy") and dtype == self.dtype:
            return self
        try:
            return Matrix(convert(self._view, dtype))
        except DTypeError as error:
            return Matrix(convert(real_parts_for_user(self, dtype, error)._view, dtype))

    def flatten(self, order: str = "C") -> Matrix:
        """Copy the elements into a matrix of one axis.

        Parameters
        ----------
        order : {"C", "F"}
            The order in which elements are counted: "C" by rows, and "F" by columns.

        Returns
        -------
        Matrix
            Always a copy. `ravel` gives a view where it can.

        Examples
        --------
        >>> cl.asarray([[1, 2], [3, 4]]).T.flatten().tolist()
        [1, 3, 2, 4]
        """
        return (self.T if is_by_columns(self, order) else self).copy().reshape(-1)

    def conj(self) -> Matrix:
        """Return the complex conjugate.

        Returns
        -------
        Matrix
            A copy with its imaginary parts negated. A real matrix gives itself, as in NumPy.

        Examples
        --------
        >>> cl.asarray([1 + 2j]).conj().tolist()
        [(1-2j)]
        """
        return Matrix(apply("conj", self._view)) if self.dtype.kind == "c" else self

    conjugate = conj

    def fill(self, value: Any) -> None:
        """Set every element to a value, in place.

        Parameters
        ----------
        value : number or array_like
            What to write, as in ``x[...] = value``.

        Examples
        --------
        >>> x = cl.empty(3)
        >>> x.fill(7)
        >>> x.tolist()
        [7.0, 7.0, 7.0]
        """
        self[...] = value

    def sort(self, axis: int = -1, kind: str | None = None, *, stable: bool | None = None) -> None:
        """Sort in place, in ascending order with NaN last. ``cl.sort`` gives a sorted copy instead.

        Parameters
        ----------
        axis
            The axis to sort along.
        kind
            NumPy's name of an algorithm. Every sort here is stable, whichever is named.
        stable
            Whether equal values must keep their order. They always do.

        Examples
        --------
        >>> x = cl.asarray([3, 1, 2])
        >>> x.sort()
        >>> x.tolist()
        [1, 2, 3]
        """
        self[...] = self._functions["sort"](self, axis, kind, stable=stable)

    def partition(self, kth: Any, axis: int = -1, kind: str = "introselect") -> None:
        """Partition in place. ``cl.partition`` gives a copy instead, and says more.

        Parameters
        ----------
        kth : int or sequence of int
            The positions that must hold the value which a sort would put there.
        axis
            The axis to work along.
        kind
            NumPy's name of the algorithm. It has only this one.

        Examples
        --------
        >>> x = cl.asarray([3, 1, 2])
        >>> x.partition(1)
        >>> int(x[1])
        2
        """
        self[...] = self._functions["partition"](self, kth, integer(axis, "axis"), kind)

    def compress(self, condition: Any, axis: int | None = None) -> Matrix:
        """Copy the entries at which a condition is true, as ``cl.compress`` does.

        Parameters
        ----------
        condition : array_like of bool
            A vector that says for each entry whether to keep it.
        axis
            The axis to take them from. By default the matrix is flattened first.

        Returns
        -------
        Matrix
            The entries that are kept.

        Examples
        --------
        >>> cl.asarray([4, 5, 6]).compress([True, False, True]).tolist()
        [4, 6]
        """
        return self._functions["compress"](condition, self, axis)

    def take(self, indices: Any, axis: int | None = None) -> Matrix:
        """Copy the entries at some indices.

        Parameters
        ----------
        indices : array_like of int
            Which entries to take. They may be on the device.
        axis
            The axis to take them from. By default the matrix is flattened first, as in NumPy, and
            unlike in ``cl.take``.

        Returns
        -------
        Matrix
            The entries, with the shape of ``indices`` in place of that axis.

        Examples
        --------
        >>> x = cl.asarray([[1, 2], [3, 4]])
        >>> x.take([3, 0]).tolist()
        [4, 1]
        >>> x.take([1], axis=1).tolist()
        [[2], [4]]
        """
        return self._functions["take"](self.reshape(-1) if axis is None else self, indices, axis)

    def to_device(self, device: Any, /, *, stream: None = None) -> Matrix:
        """Return the matrix on another engine, as the array API standard asks.

        Parameters
        ----------
        device : Engine or str
            An engine, or the name of the device of this matrix or of the current engine.
        stream
            Must be None, since an engine has its own stream.

        Returns
        -------
        Matrix
            This matrix if it is on that engine already, and otherwise a copy there.

        Notes
        -----
        A copy goes by way of the host, so it waits and cannot be captured.

        Examples
        --------
        >>> x = cl.ones(2)
        >>> with cl.Engine("cpu") as host:
        ...     print(x.to_device(host).engine.device)
        cpu
        """
        if stream is not None:
            raise ArgumentError(f"An engine has its own stream; got stream={stream!r}.")
        target = self.engine if str(device) == self.engine.device else engine_for(None, device)
        return self if target is self.engine else asarray(self, engine=target)

    # `complete_matrix` sets these. They are declared here for type checkers.
    all: ClassVar[Callable[..., Matrix]]
    any: ClassVar[Callable[..., Matrix]]
    argmax: ClassVar[Callable[..., Matrix]]
    argmin: ClassVar[Callable[..., Matrix]]
    argpartition: ClassVar[Callable[..., Any]]
    argsort: ClassVar[Callable[..., Any]]
    choose: ClassVar[Callable[..., Any]]
    clip: ClassVar[Callable[..., Any]]
    cumprod: ClassVar[Callable[..., Any]]
    cumsum: ClassVar[Callable[..., Any]]
    diagonal: ClassVar[Callable[..., Any]]
    dot: ClassVar[Callable[..., Any]]
    max: ClassVar[Callable[..., Matrix]]
    mean: ClassVar[Callable[..., Matrix]]
    min: ClassVar[Callable[..., Matrix]]
    nonzero: ClassVar[Callable[..., Any]]
    prod: ClassVar[Callable[..., Matrix]]
    put: ClassVar[Callable[..., Any]]
    ravel: ClassVar[Callable[..., Any]]
    repeat: ClassVar[Callable[..., Any]]
    round: ClassVar[Callable[..., Any]]
    searchsorted: ClassVar[Callable[..., Any]]
    squeeze: ClassVar[Callable[..., Any]]
    std: ClassVar[Callable[..., Any]]
    sum: ClassVar[Callable[..., Matrix]]
    swapaxes: ClassVar[Callable[..., Any]]
    trace: ClassVar[Callable[..., Any]]
    var: ClassVar[Callable[..., Any]]
    _functions: ClassVar[Mapping[str, Callable[..., Matrix]]]
    _load_array_api: ClassVar[staticmethod[[], ModuleType]]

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

    def __hash__(self) -> int:
        """A scalar hashes as its value does, so that it can be a key of a dict. That waits."""
        if not is_scalar(self._view):
            raise DTypeError("A matrix is not hashable, unless it is a scalar. Use x.tolist().")
        return hash(self.item())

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
            stored(product, self)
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
        return Matrix._load_array_api()

    def __copy__(self) -> Matrix:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Matrix:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        if is_scalar(self._view):
            return getitem, (Matrix(as_array(self._view)), ())
        return asarray, (self.numpy(),)


def unwrapped(index: Any) -> tuple[Any, ...]:
    """Returns an index as a tuple, with each matrix in it replaced by its view."""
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
    """Make a matrix from an array, a tensor, a nested list or a number.

    The values are copied at the call, so later changes to the source do not show. A matrix is
    returned as it is, unless ``dtype``, ``engine`` or ``copy=True`` needs a copy. A scalar, such as
    ``x[0, 0]`` or ``x.sum()``, is copied into a 0-d matrix that ``+=`` changes in place.

    Parameters
    ----------
    values : array_like
        The values. A tensor of another library may be on any device.
    dtype : dtype, optional
        The type of the result. By default arrays keep their type, Python's floats get the engine's
        default float, and Python's ints get int64.
    engine
        The engine of the result. By default a matrix stays on its own, and anything else goes to
        the current one.
    device : Engine or str, optional
        The array API standard's name for ``engine``.
    copy
        True always copies. False never does: it shares the memory of an array or a tensor on the
        engine's device, as ``cl.from_dlpack`` does.

    Returns
    -------
    Matrix
        A matrix with those values.

    Raises
    ------
    ArgumentError
        If ``copy`` is False and the result needs a copy.
    DTypeError
        If the values have a type that cuelist lacks, or are Python's complex numbers while
        ``dtype`` is real.

    Warns
    -----
    numpy.exceptions.ComplexWarning
        If a real ``dtype`` drops the imaginary parts of a matrix or an array.

    Notes
    -----
    Unlike NumPy's function, this copies a NumPy array by default.

    Examples
    --------
    >>> x = cl.asarray([[1.0, 2.0], [3.0, 4.0]])
    >>> print(x.shape, x.dtype)
    (2, 2) float32
    >>> cl.asarray(x) is x
    True
    >>> cl.asarray(np.arange(3), cl.float64).tolist()
    [0.0, 1.0, 2.0]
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
        try:
            return Matrix(snapshot(values, runtime, dtype))
        except DTypeError as error:
            return Matrix(snapshot(real_parts_for_user(values, dtype, error), runtime, dtype))
    if hasattr(values, "__dlpack__") and not is_ours:
        shared = Matrix(dlpack.share(values, runtime))
        if dtype is None or dtype == shared.dtype:
            return shared
    raise ArgumentError("copy=False needs a tensor of this type on the engine's device.")


# A pickled matrix refers to this function by its module. The public name stays valid if this file
# moves.
asarray.__module__ = "cuelist"
