"""What Python and other libraries can read of a matrix: its attributes, values and memory."""

import sys
from typing import Any, NoReturn

from cuelist._array import dlpack
from cuelist._array.operands import Wrapper, to_host
from cuelist._array.ufuncs import refuse_torch_function, run_function, run_ufunc
from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array, DType
from cuelist.engine.engine import Engine, engine_of
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError, host_allocation
from cuelist.engine.layout import Shape
from cuelist.ops.arrange import reshape
from cuelist.ops.checks import integers
from cuelist.ops.elementwise.record import convert
from cuelist.ops.indexing.brackets import read
from cuelist.ops.promotion import check_convertible


class Readable(Wrapper):
    """The part of Matrix that makes no new matrix: its attributes, and reading it on the host."""

    __slots__ = ()

    @property
    def shape(self) -> Shape:
        """The size of each axis, as a tuple.

        Examples
        --------
        >>> cl.zeros((2, 3)).shape
        (2, 3)
        """
        return self._view.layout.shape

    @property
    def ndim(self) -> int:
        """The number of axes, from 0 to 32.

        Examples
        --------
        >>> cl.zeros((2, 3)).ndim
        2
        """
        return len(self._view.layout.shape)

    @property
    def size(self) -> int:
        """The number of elements.

        Examples
        --------
        >>> cl.zeros((2, 3)).size
        6
        """
        return self._view.layout.size

    @property
    def nbytes(self) -> int:
        """The bytes of all the elements: ``size * itemsize``.

        Examples
        --------
        >>> cl.zeros((2, 3), cl.float32).nbytes
        24
        """
        return self._view.layout.nbytes

    @property
    def dtype(self) -> DType:
        """The type of the elements, as a NumPy dtype.

        Examples
        --------
        >>> cl.asarray([1, 2]).dtype
        dtype('int64')
        """
        return self._view.layout.dtype

    @property
    def engine(self) -> Engine:
        """The engine that holds the matrix and runs the operations on it.

        Examples
        --------
        >>> cl.zeros(2).engine is cl.current_engine()
        True
        """
        return engine_of(self._view.runtime)

    @property
    def device(self) -> Engine:
        """The engine, under the name that the array API standard uses.

        Examples
        --------
        >>> x = cl.zeros(2)
        >>> cl.ones(3, device=x.device).engine is x.engine
        True
        """
        return engine_of(self._view.runtime)

    @property
    def itemsize(self) -> int:
        """The bytes of one element.

        Examples
        --------
        >>> cl.zeros(2, cl.bfloat16).itemsize
        2
        """
        return self._view.layout.dtype.itemsize

    def numpy(self) -> Array:
        """Copy the values to the host, as a NumPy array.

        Returns
        -------
        numpy.ndarray
            A new array of the same shape and type. For bfloat16, that is the type of ``ml_dtypes``.

        Notes
        -----
        This submits the pending work and waits for it, so it cannot be captured.

        Examples
        --------
        >>> (cl.arange(3) * 2).numpy()
        array([0, 2, 4])
        """
        return to_host(self._view)

    def tolist(self) -> Any:
        """Copy the values to the host, as nested lists of Python numbers.

        Returns
        -------
        list or number
            One level of lists for each axis. A 0-d matrix gives a number.

        Notes
        -----
        This submits the pending work and waits for it, so it cannot be captured.

        Examples
        --------
        >>> cl.eye(2).tolist()
        [[1.0, 0.0], [0.0, 1.0]]
        """
        with host_allocation():
            return self.numpy().tolist()

    def item(self, *index: Any) -> Any:
        """Copy one element to the host, as a Python number.

        Parameters
        ----------
        *index : int
            Its number in row-major order, or its index along each axis. Leave it out if the matrix
            has only one element.

        Returns
        -------
        bool, int or float
            The element's value.

        Raises
        ------
        ShapeError
            Unless that names exactly one element.

        Notes
        -----
        This submits the pending work and waits for it, so it cannot be captured.

        Examples
        --------
        >>> cl.arange(4).sum().item()
        6
        """
        if index:
            places = integers(index[0] if len(index) == 1 else index, "An index")
            view = reshape(self._view, -1) if len(places) == 1 else self._view
            return Readable(read(view, places)).item()
        return self._element(only_looks=False)

    def _element(self, *, only_looks: bool = True) -> Any:
        """With `only_looks`, it is just tested, rounded or shown, which a gradient allows."""
        if self.size != 1:
            raise ShapeError(
                f"Only a matrix of one element is a Python number or truth value; the shape is "
                f"{self.shape}. Use .numpy(), cl.any or cl.all."
            )
        return to_host(self._view, only_looks=only_looks).item()

    def __bool__(self) -> bool:
        return bool(self._element())

    def __int__(self) -> int:
        check_convertible(self.dtype, dtypes.int64)
        return int(self._element())

    def __float__(self) -> float:
        check_convertible(self.dtype, dtypes.float64)
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self.shape or self.dtype not in dtypes.INTEGERS:
            raise DTypeError(
                f"Only a 0-d integer matrix is an index; got {self.dtype} {self.shape}."
            )
        return int(self)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._element(), digits)

    def __format__(self, specification: str) -> str:
        is_number = specification or not self.shape
        return format(self._element(), specification) if is_number else repr(self)

    def __repr__(self) -> str:
        from cuelist._array.display import as_text  # late, to keep our import quick

        return as_text(self._view)

    def _repr_html_(self) -> str | None:
        from cuelist._array.display import as_html

        return as_html(self._view)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ArgumentError("Reading a matrix copies it. np.from_dlpack shares CPU memory.")
        return self.numpy().astype(dtype or self.dtype, copy=False)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return run_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return run_function(function, types, arguments, options)

    @classmethod
    def __torch_function__(cls, function: Any, *_: Any, **__: Any) -> NoReturn:
        refuse_torch_function(function.__name__)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._view.runtime.device.dlpack_device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Submits what is pending, and orders the consumer's `stream` after it."""
        if dl_device is None or tuple(dl_device) == self.__dlpack_device__():
            view = convert(self._view) if copy else self._view
            dlpack.check_strides(view, sys._getframe(1).f_globals.get("__name__", ""))
            return dlpack.export(view, stream, max_version, is_copy=bool(copy))
        if tuple(dl_device) != dlpack.HOST or copy is False:
            raise dlpack.RefusedExport(f"A matrix on {self.engine.device} is not on {dl_device}.")
        return dlpack.export_array(self.numpy(), dlpack.HOST, max_version, is_copy=True)
