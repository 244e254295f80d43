"""The spelling of the OA SDK's C++ matrix tutorial, so that it ports line by line.

cuelist is independent of OA. Engine calls and `copyToHost` return a `Result` or a `Status` and do
not raise. The `FnMatrix` calls that return a matrix raise as the rest of cuelist does.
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
    """Each is equal to the `code` of the matching `cuelist.Error`."""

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
    Auto = "fast"
    Fp32 = "fp32"
    Bf16 = "bf16"


class _Outcome:
    def __init__(self, error: Exception | None = None) -> None:
        self._error = error

    def isOk(self) -> bool:
        return self._error is None

    def isError(self) -> bool:
        return self._error is not None

    def __bool__(self) -> bool:
        return self.isOk()


class Status(_Outcome):
    """Success, or the code and the message of a failure."""

    def getCode(self) -> StatusCode:
        if isinstance(self._error, cl.Error):
            return StatusCode(self._error.code)
        return StatusCode.Ok if self.isOk() else StatusCode.Internal

    def getCodeName(self) -> str:
        return self.getCode().value

    def getMessage(self) -> str:
        if self._error is None:
            return ""
        return str(self._error) if isinstance(self._error, cl.Error) else repr(self._error)

    def __repr__(self) -> str:
        return "OK" if self.isOk() else f"{self.getCodeName()}: {self.getMessage()}"


class Result(_Outcome, Generic[_Value]):
    """What `call(*arguments)` returned, or the error that it raised."""

    def __init__(self, call: Callable[..., _Value], *arguments: object) -> None:
        super().__init__()
        try:
            self._value = call(*arguments)
        except Exception as error:
            self._error = error

    def getValue(self) -> _Value:
        """Raises the held error, if there is one."""
        if self._error is not None:
            raise self._error
        return self._value

    def getStatus(self) -> Status:
        return Status(self._error)

    def __repr__(self) -> str:
        return f"<Result {self._value if self.isOk() else self.getStatus()!r}>"


class Engine:
    """A `cuelist.Engine` whose calls report failure instead of raising it."""

    def __init__(self, engine: cl.Engine) -> None:
        self._engine = engine

    @classmethod
    def create(cls, device: str = "auto") -> Result[Engine]:
        """The new engine becomes the current one, on which `FnMatrix` makes its matrices."""
        return Result(lambda: cls(cl.Engine(device)))

    def submit(self, plan: cl.Plan | None = None) -> Result[cl.Event]:
        return Result(self._engine.submit, plan)

    def wait(self, event: cl.Event | None = None) -> Status:
        return Result(self._engine.wait, event).getStatus()

    def capture(self, fn: Callable[[], Any]) -> Result[cl.Plan]:
        return Result(self._engine.capture, fn)

    def close(self) -> Status:
        return Result(self._engine.close).getStatus()

    def deviceName(self) -> str:
        return self._engine.device_name


class FnMatrix:
    """Makes and multiplies `cuelist.Matrix` values. New ones are float32 unless `dtype` says."""

    zeros = staticmethod(cl.zeros)
    ones = staticmethod(cl.ones)
    rand = staticmethod(cl.rand)

    @staticmethod
    def full(shape: Any, value: float, dtype: Any = cl.float32) -> cl.Matrix:
        return cl.full(shape, value, dtype)

    @staticmethod
    def matMulNt(a: cl.Matrix, b: cl.Matrix, precision: str = MatMulPrecision.Auto) -> cl.Matrix:
        """[M, K] by [N, K] gives [M, N]."""
        return cl.matmul_nt(a, b, precision=str(precision))

    @staticmethod
    def linear(
        x: cl.Matrix,
        weight: cl.Matrix,
        bias: cl.Matrix | None = None,
        precision: str = MatMulPrecision.Auto,
    ) -> cl.Matrix:
        """`matMulNt(x, weight) + bias`, in one kernel."""
        return cl.linear(x, weight, bias, precision=str(precision))

    @staticmethod
    def bmm(a: cl.Matrix, b: cl.Matrix, precision: str = MatMulPrecision.Auto) -> cl.Matrix:
        """[B, M, K] by [B, K, N] gives [B, M, N]."""
        _check_batches(a, b, 1, "bmm needs A as [B,M,K] and B as [B,K,N]")
        return cl.matmul(a, b, precision=str(precision))

    @staticmethod
    def bmmNt(a: cl.Matrix, b: cl.Matrix, precision: str = MatMulPrecision.Auto) -> cl.Matrix:
        """[B, M, K] by [B, N, K] gives [B, M, N]."""
        _check_batches(a, b, 2, "bmmNt needs A as [B,M,K] and B as [B,N,K]")
        return cl.matmul(a, b.mT, precision=str(precision))

    @staticmethod
    def copyToHost(source: cl.Matrix, destination: np.ndarray[Any, Any]) -> Status:
        """Waits, and fills an array of the same type and size, in row-major order."""
        return Result(_copy_to_host, source, destination).getStatus()


def main(name: str) -> Callable[[Callable[[Engine], int | None]], Callable[[], int]]:
    """Like OA_MAIN: the decorated function gets an engine, and its caller the exit code."""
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
