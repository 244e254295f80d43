"""Lets the user convert complex values to a real type, with the warning that NumPy gives.

cuelist's own functions convert their operands with the same `astype` and `asarray`, and rely on
them to refuse complex ones. So the two cases are told apart by who made the call.
"""

import sys
import warnings
from types import FrameType
from typing import Any

import numpy as np

from cuelist.engine.dtypes import DType
from cuelist.engine.errors import DTypeError

# The public functions whose purpose is a conversion. `__call__` is that of a type.
_CONVERSIONS = {"astype", "asarray", "array", "ascontiguousarray", "__call__"}


def real_parts_for_user(values: Any, dtype: DType | None, error: DTypeError) -> Any:
    """Warns and returns `values.real`, if `error` refused the user's own cast of complex values.

    In any other case it raises `error`. As in NumPy, that includes Python's complex numbers.
    """
    is_complex = getattr(getattr(values, "dtype", None), "kind", None) == "c"
    if not is_complex or dtype is None or dtype.kind in "cb":
        raise error
    frame: FrameType | None = sys._getframe(1)
    level = 2
    while frame and frame.f_globals.get("__name__", "").startswith("cuelist."):
        if frame.f_code.co_name not in _CONVERSIONS:
            raise error
        frame, level = frame.f_back, level + 1
    message = f"Converting {values.dtype} to {dtype} drops the imaginary parts."
    warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=level)
    return values.real
