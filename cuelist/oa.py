"""The spelling of the OA SDK's C++ matrix tutorial, so that it ports line by line.

cuelist is independent of OA. The engine's calls and ``copyToHost`` return a `Result` or a `Status`
and do not raise. The `FnMatrix` calls that return a matrix raise as the rest of cuelist does.
"""

# ruff: noqa: N802 (the names are the C++ ones)

from __future__ import annotations

import sys
from collections.abc import Callable
from enum import StrEnum
from typing import Any, Generic, TypeVar

import numpy as np

import cuelist as cl

__all__ = ["Engine", "FnMatrix", "MatMulPrecision", "Result", "Status", "StatusCode", "main"]

_Value = TypeVar("_Value")


class StatusCode(StrEnum):
    """The kind of a failure, or ``Ok``. Each equals the ``code`` of the matching ``cl.Error``.

    Examples
    --------
    >>> from cuelist import oa
    >>> oa.StatusCode.ShapeMismatch == cl.ShapeError.code
    True
    """

    Ok = "OK"
    ShapeMismatch = "SHAPE_MISMATCH"
    DtypeMismatch = "DTYPE_MISMATCH"
    InvalidArgument = "INVALID_ARGUMENT"
    OutOfRange = "OUT_OF_RANGE"
    FailedPrecondition = "FAILED_PRECONDITION"
    DeviceNotFound = "DEVICE_NOT_FOUND"
    OutOfMemory = "OUT_OF_MEMORY"
    CompileError = "COMPILE_ERROR"
    Timeout = "TIMEOUT"
    LinAlgError = "LINALG_ERROR"
    Internal = "INTERNAL"


class MatMulPrecision(StrEnum):
    """The precision of a float32 product. Each equals one of cuelist's names for a precision.

    Examples
    --------
    >>> from cuelist import oa
    >>> print(oa.MatMulPrecision.Auto, oa.MatMulPrecision.Fp32, oa.MatMulPrecision.Bf16)
    fast fp32 bf16
    """

    Auto = "fast"
    Fp32 = "fp32"
    Bf16 = "bf16"


class _Outcome:
    """What `Status` and `Result` share: the error of a call, or None if it succeeded."""

    def __init__(self, error: Exception | None = None) -> None:
        self._error = error

    def isOk(self) -> bool:
        """Tell whether the call succeeded. Testing the object with ``if`` does the same.

        Returns
        -------
        bool
            True if there is no error.

        Examples
        --------
        >>> from cuelist import oa
        >>> oa.Engine(cl.current_engine()).submit().isOk()
        True
        """
        return self._error is None

    def isError(self) -> bool:
        """Tell whether the call failed.

        Returns
        -------
        bool
            True if there is an error.

        Examples
        --------
        >>> from cuelist import oa
        >>> oa.Engine.create("abacus").isError()
        True
        """
        return self._error is not None

    def __bool__(self) -> bool:
        return self.isOk()


class Status(_Outcome):
    """The outcome of a call that has no value: success, or a failure's code and message.

    Examples
    --------
    >>> from cuelist import oa
    >>> oa.Engine(cl.current_engine()).wait()
    OK
    """

    def getCode(self) -> StatusCode:
        """Return the kind of the failure.

        Returns
        -------
        StatusCode
            ``Ok`` after success, and ``Internal`` for an exception that is not cuelist's.

        Examples
        --------
        >>> from cuelist import oa
        >>> oa.Engine.create("abacus").getStatus().getCode() is oa.StatusCode.InvalidArgument
        True
        """
        if isinstance(self._error, cl.Error):
            return StatusCode(self._error.code)
        return StatusCode.Ok if self.isOk() else StatusCode.Internal

    def getCodeName(self) -> str:
        """Return the kind of the failure as text.

        Returns
        -------
        str
            The value of `getCode`.

        Examples
        --------
        >>> from cuelist import oa
        >>> oa.Engine.create("abacus").getStatus().getCodeName()
        'INVALID_ARGUMENT'
        """
        return self.getCode().value

    def getMessage(self) -> str:
        """Return what went wrong.

        Returns
        -------
        str
            The error's message, which is empty after success.

        Examples
        --------
        >>> from cuelist import oa
        >>> print(oa.Engine.create("abacus").getStatus().getMessage())
        Unknown device 'abacus'. Use 'auto', 'cpu', 'cuda' or 'cuda:N'.
        """
        if self._error is None:
            return ""
        return str(self._error) if isinstance(self._error, cl.Error) else repr(self._error)

    def __repr__(self) -> str:
        return "OK" if self.isOk() else f"{self.getCodeName()}: {self.getMessage()}"


class Result(_Outcome, Generic[_Value]):
    """The outcome of a call that has a value: that value, or the error that the call raised.

    Parameters
    ----------
    call
        The function to call, at once.
    *arguments
        Its arguments.

    Examples
    --------
    >>> from cuelist import oa
    >>> oa.Result(int, "12")
    <Result 12>
    >>> oa.Result(int, "twelve").isOk()
    False
    """

    def __init__(self, call: Callable[..., _Value], *arguments: object) -> None:
        super().__init__()
        try:
            self._value = call(*arguments)
        except Exception as error:
            self._error = error

    def getValue(self) -> _Value:
        """Return the call's value, or raise its error if it failed.

        Returns
        -------
        object
            What the call returned.

        Examples
        --------
        >>> from cuelist import oa
        >>> event = oa.Engine(cl.current_engine()).submit().getValue()
        >>> isinstance(event, cl.Event)
        True
        """
        if self._error is not None:
            raise self._error
        return self._value

    def getStatus(self) -> Status:
        """Return the outcome without the value.

        Returns
        -------
        Status
            Success, or the code and the message of the failure.

        Examples
        --------
        >>> from cuelist import oa
        >>> oa.Engine(cl.current_engine()).submit().getStatus()
        OK
        """
        return Status(self._error)

    def __repr__(self) -> str:
        return f"<Result {self._value if self.isOk() else self.getStatus()!r}>"


class Engine:
    """A ``cl.Engine`` whose calls report failure instead of raising it.

    `create` opens a new one, and `main` lends one to a function.

    Parameters
    ----------
    engine
        The engine to wrap.

    Examples
    --------
    >>> from cuelist import oa
    >>> engine = oa.Engine(cl.current_engine())
    >>> engine.capture(lambda: None).getStatus().getCodeName()
    'FAILED_PRECONDITION'
    """

    def __init__(self, engine: cl.Engine) -> None:
        self._engine = engine

    @classmethod
    def create(cls, device: str = "auto") -> Result[Engine]:
        """Open an engine. It becomes the current one, on which `FnMatrix` makes its matrices.

        Parameters
        ----------
        device : {"auto", "cpu", "cuda", "cuda:N"}
            Where the work runs, as for ``cl.Engine``.

        Returns
        -------
        Result
            Its value is the new engine.

        Examples
        --------
        >>> from cuelist import oa
        >>> engine = oa.Engine.create().getValue()
        >>> engine.close()
        OK
        """
        return Result(lambda: cls(cl.Engine(device)))

    def submit(self, plan: cl.Plan | None = None) -> Result[cl.Event]:
        """Start the work recorded so far, and then replay a plan, without waiting for either.

        Parameters
        ----------
        plan
            A plan from `capture`. Without one, only the pending work starts.

        Returns
        -------
        Result
            Its value is the event to wait for. A submit with nothing recorded succeeds.

        Examples
        --------
        >>> from cuelist import oa
        >>> x = oa.FnMatrix.full([2, 3], 1.0)
        >>> oa.Engine(x.engine).submit().isOk()
        True
        """
        return Result(self._engine.submit, plan)

    def wait(self, event: cl.Event | None = None) -> Status:
        """Wait for submitted work to end.

        Parameters
        ----------
        event
            The submission to wait for. By default, all that has been submitted.

        Returns
        -------
        Status
            Whether the work succeeded.

        Examples
        --------
        >>> from cuelist import oa
        >>> engine = oa.Engine(cl.current_engine())
        >>> engine.wait(engine.submit().getValue())
        OK
        """
        return Result(self._engine.wait, event).getStatus()

    def capture(self, fn: Callable[[], Any]) -> Result[cl.Plan]:
        """Call a function once, and compile the operations that it records into a plan.

        Parameters
        ----------
        fn : callable
            Takes no arguments, as for ``cl.Engine.capture``.

        Returns
        -------
        Result
            Its value is the plan.

        Examples
        --------
        >>> from cuelist import oa
        >>> engine = oa.Engine(cl.current_engine())
        >>> plan = engine.capture(lambda: oa.FnMatrix.full([2], 3.0)).getValue()
        >>> engine.wait(engine.submit(plan).getValue())
        OK
        >>> plan.outputs.tolist()
        [3.0, 3.0]
        """
        return Result(self._engine.capture, fn)

    def close(self) -> Status:
        """Run the pending work, wait for it, and free the engine's memory.

        Returns
        -------
        Status
            A failure if work has failed, and no wait has reported that yet.

        Examples
        --------
        >>> from cuelist import oa
        >>> oa.Engine.create().getValue().close()
        OK
        """
        return Result(self._engine.close).getStatus()

    def deviceName(self) -> str:
        """Return the product name of the GPU or of the processor.

        Returns
        -------
        str
            The same as ``cl.Engine.device_name``.

        Examples
        --------
        >>> from cuelist import oa
        >>> oa.Engine(cl.current_engine()).deviceName() == cl.current_engine().device_name
        True
        """
        return self._engine.device_name


class FnMatrix:
    """Static functions that make and multiply matrices, on the current engine.

    They take and return ``cl.Matrix`` values. New ones are float32 unless a ``dtype`` is given.

    Examples
    --------
    >>> from cuelist.oa import FnMatrix
    >>> FnMatrix.matMulNt(FnMatrix.ones([2, 3]), FnMatrix.ones([4, 3])).shape
    (2, 4)
    """

    zeros = staticmethod(cl.zeros)
    ones = staticmethod(cl.ones)
    rand = staticmethod(cl.rand)

    @staticmethod
    def full(shape: Any, value: float, dtype: Any = cl.float32) -> cl.Matrix:
        """Make a matrix whose elements all have one value.

        Parameters
        ----------
        shape : int or sequence of int
            The size of each axis.
        value
            The value of every element.
        dtype : dtype
            The type of the elements.

        Returns
        -------
        Matrix
            The new matrix.

        Examples
        --------
        >>> from cuelist.oa import FnMatrix
        >>> FnMatrix.full([1, 2], 7).tolist()
        [[7.0, 7.0]]
        """
        return cl.full(shape, value, dtype)

    @staticmethod
    def matMulNt(a: cl.Matrix, b: cl.Matrix, precision: str = MatMulPrecision.Auto) -> cl.Matrix:
        """Multiply one matrix by the transpose of another.

        Parameters
        ----------
        a, b
            The operands, of shapes [M, K] and [N, K].
        precision : MatMulPrecision
            The accuracy of a float32 product.

        Returns
        -------
        Matrix
            ``a @ b.T``, of shape [M, N].

        Examples
        --------
        >>> from cuelist.oa import FnMatrix
        >>> FnMatrix.matMulNt(FnMatrix.full([1, 3], 1.0), FnMatrix.full([2, 3], 2.0)).tolist()
        [[6.0, 6.0]]
        """
        return cl.matmul_nt(a, b, precision=str(precision))

    @staticmethod
    def linear(
        x: cl.Matrix,
        weight: cl.Matrix,
        bias: cl.Matrix | None = None,
        precision: str = MatMulPrecision.Auto,
    ) -> cl.Matrix:
        """Multiply by the transpose of a weight and add a bias, in one kernel.

        Parameters
        ----------
        x, weight
            The operands, of shapes [M, K] and [N, K].
        bias
            N values to add to each row, or None.
        precision : MatMulPrecision
            The accuracy of a float32 product.

        Returns
        -------
        Matrix
            ``x @ weight.T + bias``, of shape [M, N].

        Examples
        --------
        >>> from cuelist.oa import FnMatrix
        >>> x, weight = FnMatrix.ones([1, 3]), FnMatrix.ones([2, 3])
        >>> FnMatrix.linear(x, weight, FnMatrix.full([2], 0.5)).tolist()
        [[3.5, 3.5]]
        """
        return cl.linear(x, weight, bias, precision=str(precision))

    @staticmethod
    def bmm(a: cl.Matrix, b: cl.Matrix, precision: str = MatMulPrecision.Auto) -> cl.Matrix:
        """Multiply two batches of matrices, pair by pair.

        Parameters
        ----------
        a, b
            The operands, of shapes [B, M, K] and [B, K, N].
        precision : MatMulPrecision
            The accuracy of a float32 product.

        Returns
        -------
        Matrix
            The products, of shape [B, M, N].

        Examples
        --------
        >>> from cuelist.oa import FnMatrix
        >>> FnMatrix.bmm(FnMatrix.ones([5, 2, 3]), FnMatrix.ones([5, 3, 4])).shape
        (5, 2, 4)
        """
        _check_batches(a, b, 1, "bmm needs A as [B,M,K] and B as [B,K,N]")
        return cl.matmul(a, b, precision=str(precision))

    @staticmethod
    def bmmNt(a: cl.Matrix, b: cl.Matrix, precision: str = MatMulPrecision.Auto) -> cl.Matrix:
        """Multiply each matrix of one batch by the transpose of its partner in another.

        Parameters
        ----------
        a, b
            The operands, of shapes [B, M, K] and [B, N, K].
        precision : MatMulPrecision
            The accuracy of a float32 product.

        Returns
        -------
        Matrix
            The products, of shape [B, M, N].

        Examples
        --------
        >>> from cuelist.oa import FnMatrix
        >>> FnMatrix.bmmNt(FnMatrix.ones([5, 2, 3]), FnMatrix.ones([5, 4, 3])).shape
        (5, 2, 4)
        """
        _check_batches(a, b, 2, "bmmNt needs A as [B,M,K] and B as [B,N,K]")
        return cl.matmul(a, b.mT, precision=str(precision))

    @staticmethod
    def copyToHost(source: cl.Matrix, destination: np.ndarray[Any, Any]) -> Status:
        """Wait for a matrix, and copy its elements into a NumPy array in row-major order.

        Parameters
        ----------
        source
            The matrix to read.
        destination
            A writable array with the same type and number of elements. Its shape may differ.

        Returns
        -------
        Status
            Whether the copy succeeded. This call does not raise.

        Examples
        --------
        >>> from cuelist.oa import FnMatrix
        >>> values = np.empty(4, np.float32)
        >>> FnMatrix.copyToHost(FnMatrix.full([2, 2], 6.0), values)
        OK
        >>> print(values)
        [6. 6. 6. 6.]
        """
        return Result(_copy_to_host, source, destination).getStatus()


def main(name: str) -> Callable[[Callable[[Engine], int | None]], Callable[[], int]]:
    """Make a decorator for a program's entry point, as the C++ macro ``OA_MAIN`` does.

    Calling the decorated function opens an engine, passes it to the function, closes it, and
    returns the exit code: what the function returned, or 0 for None. If no engine can be opened, it
    prints why and returns 1. The environment variable ``CUELIST_DEVICE`` chooses the device.

    Parameters
    ----------
    name
        The program's name, which starts that message.

    Returns
    -------
    callable
        The decorator, for a function that takes an `Engine`.

    Examples
    --------
    >>> from cuelist import oa
    >>> @oa.main("Demo")
    ... def run(engine):
    ...     x = oa.FnMatrix.ones([2, 3])
    ...     return 0 if engine.submit().isOk() else 1
    >>> run()
    0
    """
    if not isinstance(name, str):
        raise cl.ArgumentError('oa.main takes the name of the program: @oa.main("Name").')

    def decorate(body: Callable[[Engine], int | None]) -> Callable[[], int]:
        def run() -> int:
            created = Engine.create()
            if created.isError():
                print(f"{name}: {created.getStatus()}", file=sys.stderr)
                return 1
            engine = created.getValue()
            with engine._engine:
                return body(engine) or 0

        return run

    return decorate


def _check_batches(a: cl.Matrix, b: cl.Matrix, k_axis: int, rule: str) -> None:
    left, right = np.shape(a), np.shape(b)
    if len(left) != 3 or len(right) != 3 or (left[0], left[2]) != (right[0], right[k_axis]):
        raise cl.ShapeError(f"{rule}; got A {left} and B {right}.")


def _copy_to_host(source: cl.Matrix, destination: np.ndarray[Any, Any]) -> None:
    if not isinstance(source, cl.Matrix) or not isinstance(destination, np.ndarray):
        kinds = f"{type(source).__name__} and {type(destination).__name__}"
        raise cl.ArgumentError(f"copyToHost takes a matrix and a NumPy array; got {kinds}.")
    if not destination.flags.writeable:
        raise cl.ArgumentError("copyToHost cannot write to a read-only array.")
    if destination.dtype != source.dtype:
        raise cl.DTypeError(f"The matrix is {source.dtype}, but the array is {destination.dtype}.")
    if destination.size != source.size:
        raise cl.ShapeError(
            f"The matrix {source.shape} has {source.size} elements, "
            f"but the array {destination.shape} has {destination.size}."
        )
    destination[...] = source.numpy().reshape(destination.shape)
