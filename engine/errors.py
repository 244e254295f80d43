"""The errors that users catch."""

from hashlib import sha256

import numpy as np

NOT_PICKLABLE = (
    "An engine, a plan or an event cannot be pickled. Pickle the matrices, and the function that "
    "you captured, and capture it again."
)


class Error(Exception):
    """Base of every cuelist error. `code` names the kind of failure."""

    code = "INTERNAL"


class ShapeError(Error, ValueError):
    """Shapes do not fit."""

    code = "SHAPE_MISMATCH"


class DTypeError(Error, TypeError):
    """A type is unsupported, or does not match another."""

    code = "DTYPE_MISMATCH"


class ArgumentError(Error, ValueError):
    """An argument is unknown, belongs to another engine, or passes a stated limit."""

    code = "INVALID_ARGUMENT"


class OutOfRangeError(Error, IndexError):
    """An index is out of range."""

    code = "OUT_OF_RANGE"


class StateError(Error, RuntimeError):
    """The call is not allowed now: in a capture, before a first submit, after close or fork."""

    code = "FAILED_PRECONDITION"


class DeviceError(Error, RuntimeError):
    """The device is missing (`DEVICE_NOT_FOUND`) or has failed (`INTERNAL`)."""

    def __init__(self, message: str, code: str = "INTERNAL") -> None:
        super().__init__(message)
        self.code = code


class OutOfMemoryError(Error, MemoryError):
    """The device has too little memory, even after freeing what was idle."""

    code = "OUT_OF_MEMORY"


class CompileError(Error):
    """A kernel did not compile. The message holds the compiler's log."""

    code = "COMPILE_ERROR"


class WaitTimeout(Error, TimeoutError):
    """The time ran out. The work goes on, and a later wait can succeed."""

    code = "TIMEOUT"


class LinAlgError(Error, np.linalg.LinAlgError):
    """A matrix is singular or not positive definite, or a decomposition does not converge."""

    code = "LINALG_ERROR"


class _HostAllocation:
    """A class, since a generator would add a microsecond to every upload."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, MemoryError):
            raise OutOfMemoryError(f"The host has too little memory. {error}") from None


def host_allocation() -> _HostAllocation:
    return _HostAllocation()


def needs_complex(name: str) -> DTypeError:
    return DTypeError(f"{name} needs complex numbers, which cuelist does not have.")


SINGULAR, INDEFINITE = -1, -2  # as in kernels_cu/common/failure.cuh


_CHECKS: dict[int, tuple[type[Error], str]] = {}


def failure_code(kind: type[Error], message: str) -> int:
    """What a kernel reports in place of an extent, for this error. Every process gives the same."""
    code = INDEFINITE - 1 - int(sha256(f"{kind.__name__} {message}".encode()).hexdigest()[:15], 16)
    _CHECKS[code] = kind, message
    return code


def reported_failure(index: int, extent: int) -> Error:
    """What a kernel means by these two words."""
    if extent in _CHECKS:
        kind, message = _CHECKS[extent]
        return kind(message.replace("{}", str(index)))
    if extent >= 0:
        return bad_device_index(index, extent)
    fault = "singular" if extent == SINGULAR else "not positive definite"
    return LinAlgError(f"Matrix is {fault}{f': number {index} of its batch' * (index > 0)}.")


def bad_device_index(index: int, extent: int) -> OutOfRangeError:
    return OutOfRangeError(
        f"Index {index}, held on the device, is out of range for an axis of size {extent}. "
        "Writes through it were skipped. What was read through it, or computed from that, raises "
        "this error until it is overwritten."
    )


FORK_ADVICE = (
    "cuelist was in use before this process was forked, and an engine does not survive a fork. "
    "Start workers with multiprocessing.get_context('spawn')."
)
