"""The namespace of the array API standard, which ``x.__array_namespace__()`` returns.

It has every name of ``cuelist``. Only the functions defined here, and ``linalg.eig`` and
``linalg.eigvals``, behave differently, because the standard differs from NumPy.
"""

import builtins
from typing import Any

import cuelist as cl
from cuelist import *  # noqa: F403
from cuelist import __array_api_version__, __array_namespace_info__, _standard_linalg  # noqa: F401
from cuelist._array.coercion import as_matrix

__all__ = cl.__all__

linalg = _standard_linalg  # type: ignore[misc]


def clip(x: Any, /, min: Any = None, max: Any = None) -> cl.Matrix:  # type: ignore[no-redef]
    """Limit values to a range, as ``cl.clip`` does, but never change their type.

    Parameters
    ----------
    x : array_like
        The values.
    min, max : array_like, optional
        The lowest and the highest value of the result. None sets no limit.

    Returns
    -------
    Matrix
        The limited values, in the type of ``x``.

    Examples
    --------
    >>> x = cl.asarray([1, 5, 9], cl.int8)
    >>> limited = cl.array_api.clip(x, max=cl.asarray(6, cl.int64))
    >>> print(limited.tolist(), limited.dtype)
    [1, 5, 6] int8
    """
    return cl.clip(x := as_matrix(x), min, max).astype(x.dtype, copy=False)


def from_dlpack(  # type: ignore[no-redef]
    source: Any, /, *, device: Any = None, copy: builtins.bool | None = None
) -> cl.Matrix:
    """Import another library's tensor, as ``cl.from_dlpack`` does, but copy it if need be.

    Parameters
    ----------
    source : tensor
        Any object with ``__dlpack__``.
    device : cuelist.Engine or str, optional
        The engine of the result. By default the current one.
    copy
        None shares the memory if it can, and otherwise copies. True always copies, and False
        raises `ArgumentError` instead of copying.

    Returns
    -------
    Matrix
        A matrix with the tensor's values.

    Examples
    --------
    >>> cl.array_api.from_dlpack(np.arange(3)).tolist()  # shared on the CPU, copied to a GPU
    [0, 1, 2]
    """
    try:
        return cl.from_dlpack(source, device=device, copy=copy)
    except cl.ArgumentError:
        if copy is not None:
            raise
    return cl.from_dlpack(source, device=device, copy=True)
