"""The array API standard's ``linalg``: cuelist's, but where the standard differs from NumPy."""

from typing import Any

from cuelist import linalg as _linalg
from cuelist._array.matrix import Matrix
from cuelist._functions.general_eigenvalues import Eig
from cuelist.engine import dtypes
from cuelist.linalg import *  # noqa: F403

__all__ = _linalg.__all__


def eig(x: Any, /) -> Eig:  # type: ignore[no-redef]
    """As ``cl.linalg.eig``, but the results are always complex."""
    return Eig(*map(_as_complex, _linalg.eig(x)))


def eigvals(x: Any, /) -> Matrix:  # type: ignore[no-redef]
    """As ``cl.linalg.eigvals``, but the result is always complex."""
    return _as_complex(_linalg.eigvals(x))


def _as_complex(x: Matrix) -> Matrix:
    is_double = x.dtype in (dtypes.float64, dtypes.complex128)
    return x.astype(dtypes.complex128 if is_double else dtypes.complex64, copy=False)
