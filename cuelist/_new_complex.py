"""Temporary hub of new public names."""

from cuelist._functions.complex_numbers import angle
from cuelist._functions.composites import around, conjugate, divmod, isneginf, isposinf, sinc
from cuelist._functions.elementwise import (
    cbrt,
    deg2rad,
    degrees,
    exp2,
    fabs,
    fmax,
    fmin,
    fmod,
    heaviside,
    invert,
    left_shift,
    rad2deg,
    radians,
    right_shift,
    rint,
    true_divide,
)  # fmt: skip

__all__ = [
    "angle", "around", "cbrt", "conjugate", "deg2rad", "degrees", "divmod", "exp2", "fabs", "fmax",
    "fmin", "fmod", "heaviside", "invert", "isneginf", "isposinf", "left_shift", "rad2deg",
    "radians", "right_shift", "rint", "sinc", "true_divide",
]  # fmt: skip
