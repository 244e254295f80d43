"""Fourier transforms and their helpers, against NumPy."""

import numpy as np

from tests.support.checks import FLOATS
from tests.support.differential import Case, differential_test
from tests.support.operands import WRITABLE_FORMS, array, axes, axis, integer, one_of


def signals(draw):
    """They are not empty along any axis, since NumPy's `irfft` then gives stale memory."""
    rank = draw.pick(1, 2, 2, 3, 3, 4)
    return draw.array(tuple([draw.integer(1, 6) for _ in range(rank)]), special=False)


def some_axes(draw):
    draw.axis_count = draw.pick(0, 1, 2, 2, 3, 4)
    return tuple([draw.axis() for _ in range(draw.axis_count)])


def lengths(draw):
    count = getattr(draw, "axis_count", 2)
    return tuple([draw.pick(-1, 1, 2, 3, 4, 5, 7) for _ in range(count)])


def stored_in_out(name):
    """Calls the function with an `out` of the right shape. NumPy ignores that of some functions."""

    def call(xp, a, storage):
        function = getattr(xp.fft, name)
        expected = function(a)
        out = xp.broadcast_to(storage, expected.shape).copy()
        if xp is np:
            return np.add(0, expected, out=out), True
        return out, function(a, out=out) is out

    storage = array((), [np.complex64, np.complex128, np.float32], WRITABLE_FORMS, special=False)
    return Case(f"fft.{name}", array((2, 4), special=False), storage, call=call, **TRANSFORM)


def with_dtype(name):
    def reference(n, d=1.0, dtype=None):
        result = getattr(np.fft, name)(n, d)
        return result if dtype is None else result.astype(dtype, casting="same_kind")

    return reference


norm = one_of(None, "backward", "ortho", "forward")
TRANSFORM = {"no_effect": {"out": "A case of its own passes it"}}
NO_AXES = "not enough values to unpack"  # NumPy cannot shift a 0-d array
ONE_AXIS = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
SEVERAL_AXES = [name + suffix for name in ONE_AXIS[:4] for suffix in "2n"]
spacing = one_of(
    0.1, 2, -0.5, np.float64(0.3), array((), FLOATS[:2], ["plain"], low=1, special=False)
)

CASES = [
    *[
        Case(f"fft.{name}", signals, n=integer(0, 9), axis=axis, norm=norm, **TRANSFORM)
        for name in ONE_AXIS
    ],
    *[
        Case(f"fft.{name}", signals, axes=some_axes, s=lengths, norm=norm, **TRANSFORM)
        for name in SEVERAL_AXES
    ],
    *map(stored_in_out, [*ONE_AXIS, *SEVERAL_AXES]),
    *[
        Case(
            f"fft.{name}",
            integer(1, 9),
            d=spacing,
            dtype=one_of(None, np.float32, np.float64, np.int32),
            reference=with_dtype(name),
            own_types="The default float is the least, as for a range",
            no_effect=dict.fromkeys(["device", "engine"], "tests/ops/test_fft.py covers it"),
        )
        for name in ("fftfreq", "rfftfreq")
    ],
    *[
        Case(f"fft.{name}", array(), axes=axes, accepts=NO_AXES)
        for name in ("fftshift", "ifftshift")
    ],
]

test_against_numpy = differential_test(CASES)
