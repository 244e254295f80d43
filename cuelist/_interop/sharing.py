"""Matrices over the memory of other libraries' tensors."""

from typing import Any

from cuelist._array import dlpack
from cuelist._array.matrix import Matrix, asarray
from cuelist._array.operands import engine_for, runtime_of
from cuelist.engine.engine import Engine
from cuelist.ops.checks import flag


def from_dlpack(
    source: Any, *, engine: Engine | None = None, device: Any = None, copy: bool | None = None
) -> Matrix:
    """Make a matrix that shares the memory of another library's tensor.

    Parameters
    ----------
    source
        An object with ``__dlpack__``, such as a NumPy array or a tensor of PyTorch, CuPy or JAX.
        It must be on the engine's device. A PyTorch tensor must not require gradients.
    engine
        The engine of the result. The default is that of ``source`` if it is a matrix, and
        otherwise the current engine.
    device : Engine or str, optional
        The array API standard's name for ``engine``.
    copy
        If true, the values are copied instead, from any device. None and False never copy.

    Returns
    -------
    Matrix
        A matrix over the same memory, which it keeps alive. It is read-only if the source is
        read-only, repeats its elements, or comes from JAX.

    Raises
    ------
    ArgumentError
        If the memory is on another device or is not aligned to its type. ``asarray`` copies it.
    DTypeError
        If cuelist does not have the tensor's type.

    Notes
    -----
    Shared memory is read and written when the work runs, not when it is recorded. Its other owner
    must leave it alone until you have waited for that work. On a GPU, later work waits for what is
    on the producer's current stream at this call.

    Examples
    --------
    >>> host = np.ones(3, np.float32)
    >>> with cl.Engine("cpu") as engine:
    ...     shared = cl.from_dlpack(host)
    ...     shared *= 3
    ...     engine.wait(engine.submit())
    >>> host.tolist()
    [3.0, 3.0, 3.0]
    """
    engine = engine_for(engine, device)
    dlpack.check_tensor(source)
    if flag(copy, "copy"):
        return asarray(source, engine=engine, copy=True)
    if isinstance(source, Matrix) and engine in (None, source.engine):
        return asarray(source, copy=False)[...]
    return Matrix(dlpack.share(source, runtime_of(engine)))
