"""Records `base ** exponent`. As in NumPy, a negative power of integers is an error."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError
from cuelist.engine.runtime.runtime import View
from cuelist.ops.elementwise.record import Operand, apply, as_type, convert
from cuelist.ops.elementwise.table import QUICK_POWERS, TAKES_COMPLEX
from cuelist.ops.promotion import check_storable, result_type
from cuelist.ops.reduce.record import reduce
from cuelist.ops.refusal import refuse_where

NEGATIVE_POWER = "Integers have no negative powers; got {}. Convert to a float."


def recorder_of(name: str) -> Callable[..., View]:
    """Returns the function that records this element-wise operation. Only "pow" has its own."""
    return _apply_power if name == "pow" else apply


def check_exponent(base: Operand, exponent: Operand, given: Any) -> None:
    """Refuses negative integer exponents that the user has `given` as an array or a list.

    The device would find them too, but its error would come only at the next wait.
    """
    if isinstance(given, np.ndarray | list | tuple | range) and _gives_integers(base, exponent):
        is_empty = isinstance(base, View) and not base.layout.size
        if not is_empty and (least := np.min(given, initial=0)) < 0:
            raise ArgumentError(NEGATIVE_POWER.format(least))


def _gives_integers(base: Operand, exponent: Operand) -> bool:
    operands = base, exponent
    types = [x.layout.dtype for x in operands if isinstance(x, View)]
    numbers = [type(x) for x in operands if not isinstance(x, View)]
    return result_type(types, numbers) not in dtypes.INEXACT


def _apply_power(name: str, base: Operand, exponent: Operand, out: View | None = None) -> View:
    if isinstance(exponent, View):
        if exponent.layout.dtype.kind == "i" and _gives_integers(base, exponent):
            return _checked_on_device(base, exponent, out)
    elif isinstance(exponent, complex):
        pass  # the result is complex, even if the exponent equals one of the quick powers
    elif isinstance(base, View) and base.layout.dtype in dtypes.INEXACT:
        quick = QUICK_POWERS[float(exponent)] if exponent in QUICK_POWERS else None
        if quick and (base.layout.dtype.kind != "c" or quick in TAKES_COMPLEX):
            return apply(quick, base, out=out)
    elif exponent < 0 and _gives_integers(base, exponent):
        raise ArgumentError(NEGATIVE_POWER.format(exponent))
    return apply(name, base, exponent, out=out)


def _checked_on_device(base: Operand, exponent: View, out: View | None) -> View:
    """Records an integer power, with a check on the device that no exponent is negative.

    If one is, `out` keeps all its old values.
    """
    result = apply("pow", base, exponent)
    if not result.layout.size:
        return result if out is None else apply("copy", result, out=out)
    is_negative, values = apply("less", exponent, 0), convert(exponent)
    if out is not None:
        check_storable(result.layout.dtype, out.layout.dtype)
        is_refused = reduce("any", is_negative, None, False)
        apply("where", is_refused, out, as_type(result, out.layout.dtype), out=out)
    guarded = result if out is None else None
    refuse_where(is_negative, ArgumentError, NEGATIVE_POWER, value=values, result=guarded)
    return out or result
