"""The errors that users catch."""

from hashlib import sha256

import numpy as np

NOT_PICKLABLE = (
    "An engine, a plan or an event cannot be pickled. Pickle the matrices, and the function that "
    "you captured, and capture it again."
)


class Error(Exception):
    """The base class of every error of cuelist.

    Most subclasses also derive from the built-in error that NumPy would raise, so existing
    ``except`` clauses still catch them. The engine stays usable after each error, except after a
    fault of the device, which needs a new process.

    Attributes
    ----------
    code : str
        Names the kind of failure. Each subclass gives its own.

    Examples
    --------
    >>> try:
    ...     cl.ones(2) + cl.ones(3)
    ... except cl.Error as error:
    ...     print(error.code)
    SHAPE_MISMATCH
    """

    code = "INTERNAL"


class ShapeError(Error, ValueError):
    """The shapes of the operands do not fit.

    It is also a ``ValueError``. Its ``code`` is "SHAPE_MISMATCH".

    Examples
    --------
    >>> try:
    ...     cl.ones((2, 3)) @ cl.ones((2, 3))
    ... except cl.ShapeError as error:
    ...     print(error.code)
    SHAPE_MISMATCH
    """

    code = "SHAPE_MISMATCH"


class DTypeError(Error, TypeError):
    """A type is unsupported, or does not match another.

    It is also a ``TypeError``. Its ``code`` is "DTYPE_MISMATCH".

    Examples
    --------
    >>> try:
    ...     cl.zeros(2, "datetime64[s]")
    ... except cl.DTypeError as error:
    ...     print(error.code)
    DTYPE_MISMATCH
    """

    code = "DTYPE_MISMATCH"


class ArgumentError(Error, ValueError):
    """An argument has a value that is not allowed.

    It may be an unknown option, a size beyond a stated limit, or a matrix, plan or event of
    another engine. It is also a ``ValueError``. Its ``code`` is "INVALID_ARGUMENT".

    Examples
    --------
    >>> try:
    ...     cl.Engine(precision="exact")
    ... except cl.ArgumentError as error:
    ...     print(error)
    Unknown precision 'exact'. Use 'fp32', 'fast' or 'bf16'.
    """

    code = "INVALID_ARGUMENT"


class OutOfRangeError(Error, IndexError):
    """An index is out of range.

    An index that is held on the device is checked when the work runs, so this error then comes from
    the next wait or read. It is also an ``IndexError``. Its ``code`` is "OUT_OF_RANGE".

    Examples
    --------
    >>> try:
    ...     cl.ones(3)[5]
    ... except cl.OutOfRangeError as error:
    ...     print(error.code)
    OUT_OF_RANGE
    """

    code = "OUT_OF_RANGE"


class StateError(Error, RuntimeError):
    """The call is not allowed at this moment.

    These are the usual causes:

    - A submit, a wait, a read on the host or another capture inside a capture.
    - A capture that records nothing.
    - A change to Python state that a replay could not repeat.
    - Using a plan's output before the plan's first submit.
    - Using an engine after it was closed, or after a fork.

    It is also a ``RuntimeError``. Its ``code`` is "FAILED_PRECONDITION".

    Examples
    --------
    >>> x = cl.ones(3)
    >>> try:
    ...     cl.current_engine().capture(lambda: x.tolist())
    ... except cl.StateError as error:
    ...     print(error.code)
    FAILED_PRECONDITION
    """

    code = "FAILED_PRECONDITION"


class DeviceError(Error, RuntimeError):
    """The device is missing or has failed.

    The ``code`` is "DEVICE_NOT_FOUND" if there is no such GPU or its driver is too old. It is
    "INTERNAL" after a fault of the device, which only a new process recovers from. It is also a
    ``RuntimeError``.

    Examples
    --------
    >>> try:
    ...     cl.Engine("cuda:99")
    ... except cl.DeviceError as error:
    ...     print(error.code)
    DEVICE_NOT_FOUND
    """

    def __init__(self, message: str, code: str = "INTERNAL") -> None:
        super().__init__(message)
        self.code = code


class OutOfMemoryError(Error, MemoryError):
    """There is too little memory, even after freeing what was idle.

    It is also a ``MemoryError``. Its ``code`` is "OUT_OF_MEMORY".
    """

    code = "OUT_OF_MEMORY"


class CompileError(Error):
    """A kernel did not compile.

    The message holds the compiler's log. Its ``code`` is "COMPILE_ERROR".
    """

    code = "COMPILE_ERROR"


class WaitTimeout(Error, TimeoutError):
    """A wait ran out of time.

    The work keeps running, so a later wait can succeed. It is also a ``TimeoutError``. Its ``code``
    is "TIMEOUT".
    """

    code = "TIMEOUT"


class LinAlgError(Error, np.linalg.LinAlgError):
    """A matrix is singular or not positive definite, or a decomposition does not converge.

    It is also NumPy's ``LinAlgError``. Its ``code`` is "LINALG_ERROR".

    Examples
    --------
    >>> try:
    ...     cl.linalg.inv(cl.zeros((2, 2)))
    ... except cl.LinAlgError as error:
    ...     print(error)
    Matrix is singular.
    """

    code = "LINALG_ERROR"


class _HostAllocation:
    """A context that turns Python's MemoryError into our OutOfMemoryError.

    It is a class because `contextlib.contextmanager` would add a microsecond to every upload.
    """

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, MemoryError):
            raise OutOfMemoryError(f"The host has too little memory. {error}") from None


def host_allocation() -> _HostAllocation:
    return _HostAllocation()


SINGULAR, INDEFINITE = -1, -2  # as in kernels_cu/common/failure.cuh


_CHECKS: dict[int, tuple[type[Error], str]] = {}


def failure_code(kind: type[Error], message: str) -> int:
    """Registers an error that a kernel may report, and returns the number that stands for it.

    The number is a hash of the error, so it is the same in every process that shares the disk
    cache. A "{}" in the message is later replaced by the value that the kernel reports.
    """
    code = INDEFINITE - 1 - int(sha256(f"{kind.__name__} {message}".encode()).hexdigest()[:15], 16)
    _CHECKS[code] = kind, message
    return code


def reported_failure(index: int, extent: int) -> Error:
    """Returns the error that a kernel means by the two words that it has reported.

    For a bad index, they are the index and the size of the axis. A negative `extent` is a code
    instead: SINGULAR, INDEFINITE or one from `failure_code`.
    """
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
