"""The derivatives of the element-wise functions, and of concatenation.

`PARTIALS` has a formula for each operand of a function in `ops/elementwise/table.py`, or None if
the result is piecewise constant in that operand. A formula's parameters say which values it needs,
and only those are kept:

    g          the cotangent of the result
    x, y, w    the first, second and third operand. Any may be a Python number
    z          the result

At ties and kinks the values are PyTorch's.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from math import log, pi, sqrt
from typing import Any, TypeAlias

from cuelist.engine import dtypes
from cuelist.engine.ir.operation import Step
from cuelist.ops.derivatives.rule import RESULT, Backward, Cotangent, Rule
from cuelist.ops.derivatives.tensor import Tensor, Term, call, where
from cuelist.ops.elementwise.operation import Apply

Partial: TypeAlias = Callable[..., Term] | None

GELU_LINEAR, GELU_CUBIC = 1.5957691216057308, 0.07135481627260025  # gelu is x sigmoid(ax + bx³)


def _same(g: Term) -> Term:
    return g


def _over(g: Term, y: Term) -> Term:
    """Divide. By an ordinary number it multiplies instead, which is quicker and nearly as exact."""
    return g * (1 / y) if not isinstance(y, Tensor) and 1e-30 < abs(y) < 1e30 else g / y


def _share(g: Term, x: Term, y: Term) -> Term:
    """For the larger of two values. They share the cotangent if they are equal."""
    return where(x < y, 0, where(x == y, g * 0.5, g))


def _by_base(g: Term, x: Term, y: Term) -> Term:
    # x**0 has the derivative 0 even at 0, where the formula would give 0 times infinity.
    is_flat = y == 0 if not isinstance(y, Tensor) else (y == 0) & (x == 0)
    return g * y * call("pow", x, where(is_flat, 0, y - 1))


def _by_exponent(g: Term, x: Term, y: Term, z: Term) -> Term:
    base = x if isinstance(x, Tensor) else z.constant(x)
    return g * z * call("log", where((base == 0) & (y.real >= 0), 1, base))


def _over_squares(x: Term, y: Term) -> Term:
    """Return 1 / (x² + y²), or 0 at the origin."""
    squares = x * x + y * y
    return where(squares == 0, 0, 1 / squares)


def _gelu(g: Term, x: Term) -> Term:
    square = x * x
    gate = call("sigmoid", x * (square * GELU_CUBIC + GELU_LINEAR))
    return g * (gate + x * gate * (1 - gate) * (square * (3 * GELU_CUBIC) + GELU_LINEAR))


def _exact_gelu(g: Term, x: Term) -> Term:
    density = call("exp", x * x * -0.5) * (1 / sqrt(2 * pi))
    return g * (call("erfc", x * -sqrt(0.5)) * 0.5 + x * density)


def _silu(g: Term, x: Term) -> Term:
    gate = call("sigmoid", x)
    return g * gate * (1 + x * (1 - gate))


def _direction(g: Term, x: Term, z: Term) -> Term:
    """For the sign of a complex number, which only turns with its operand."""
    size = call("abs", x)
    return where(size == 0, 0, call("times_i", z) * ((z.conjugate() * g).imag / size))


# These formulas multiply g by a derivative. For complex numbers that is conjugated.
HOLOMORPHIC: dict[str, tuple[Partial, ...]] = {
    "multiply": (lambda g, y: g * y, lambda g, x: g * x),
    "divide": (_over, lambda g, y, z: -(g / y) * z),
    "pow": (_by_base, _by_exponent),
    "square": (lambda g, x: g * (x + x),),
    "cube": (lambda g, x: g * (x * x * 3),),
    "reciprocal": (lambda g, z: -g * (z * z),),
    "inverse_square": (lambda g, x, z: g * (z / x * -2),),
    "sqrt": (lambda g, z: g / (z + z),),
    "root_of_squares": (lambda g, z: where(z == 0, 0, g / (z + z)),),
    "cbrt": (lambda g, z: g / (z * z * 3),),
    "root_cubed": (lambda g, x: g * (call("sqrt", x) * 1.5),),
    "rsqrt": (lambda g, z: g * (z * z * z * -0.5),),
    "inverse_root": (lambda g, z: g * (z * z * z * -0.5),),
    "inverse_root_cubed": (lambda g, x, z: g * (z / x * -1.5),),
    "exp": (lambda g, z: g * z,),
    "exp2": (lambda g, z: g * (z * log(2)),),
    "expm1": (lambda g, x: g * call("exp", x),),
    "log": (lambda g, x: g / x,),
    "log2": (lambda g, x: g / (x * log(2)),),
    "log10": (lambda g, x: g / (x * log(10)),),
    "log1p": (lambda g, x: g / (x + 1),),
    "sin": (lambda g, x: g * call("cos", x),),
    "cos": (lambda g, x: -g * call("sin", x),),
    "tan": (lambda g, z: g * (1 + z * z),),
    "asin": (lambda g, x: g * call("rsqrt", (1 - x) * (1 + x)),),
    "acos": (lambda g, x: -g * call("rsqrt", (1 - x) * (1 + x)),),
    "atan": (lambda g, x: g / (1 + x * x),),
    "sinh": (lambda g, x: g * call("cosh", x),),
    "cosh": (lambda g, x: g * call("sinh", x),),
    "tanh": (lambda g, z: g * (1 - z * z),),
    "asinh": (lambda g, x: g * call("rsqrt", 1 + x * x),),
    "acosh": (lambda g, x: g * call("rsqrt", x + 1) * call("rsqrt", x - 1),),
    "atanh": (lambda g, x: g / ((1 - x) * (1 + x)),),
}

# These only pass g on, or choose among its elements, so a zero stays a zero.
SELECTING: dict[str, tuple[Partial, ...]] = {
    "copy": (_same,),
    "positive": (_same,),
    "negative": (lambda g: -g,),
    "add": (_same, _same),
    "subtract": (_same, lambda g: -g),
    "where": (None, lambda g, x: where(x, g, 0), lambda g, x: where(x, 0, g)),
    "maximum": (_share, lambda g, x, y: _share(g, y, x)),
    "minimum": (lambda g, x, y: _share(g, y, x), _share),
    "clip_below": (lambda g, x, y: where(x >= y, g, 0), lambda g, x, y: where(x < y, g, 0)),
    "clip_above": (lambda g, x, y: where(x <= y, g, 0), lambda g, x, y: where(x > y, g, 0)),
    "fmax": (
        lambda g, x, y: where((x >= y) | call("isnan", y), g, 0),
        lambda g, x, y: where((x >= y) | call("isnan", y), 0, g),
    ),
    "fmin": (
        lambda g, x, y: where((x <= y) | call("isnan", y), g, 0),
        lambda g, x, y: where((x <= y) | call("isnan", y), 0, g),
    ),
    "relu": (lambda g, z: where(z <= 0, 0, g),),
    "heaviside": (None, lambda g, x: where(x == 0, g, 0)),
    "nextafter": (_same, None),
    "deg2rad": (lambda g: g * (pi / 180),),
    "rad2deg": (lambda g: g * (180 / pi),),
    "complex": (lambda g: g.real, lambda g: g.imag),
    "conj": (lambda g: g.conjugate(),),
    "times_i": (lambda g: -call("times_i", g),),
    "swap_parts": (lambda g: call("swap_parts", g),),
    "clear_masked": (None, lambda g, x, y: where((x == 0) & call("isnan", y), 0, g)),
}

PARTIALS: dict[str, tuple[Partial, ...]] = {
    **HOLOMORPHIC,
    **SELECTING,
    "abs": (lambda g, x: g * call("sign", x),),
    "fabs": (lambda g, x: g * call("sign", x),),
    "sign": (_direction,),
    "copysign": (lambda g, x, z: g * call("sign", x) * call("sign", z), None),
    "remainder": (_same, lambda g, x, y: -g * call("floor_divide", x, y)),
    "fmod": (_same, lambda g, x, y, z: g * call("rint", (z - x) / y)),
    "atan2": (
        lambda g, x, y: g * y * _over_squares(x, y),
        lambda g, x, y: -g * x * _over_squares(x, y),
    ),
    "hypot": (
        lambda g, x, z: where(z == 0, 0, g * (x / z)),
        lambda g, y, z: where(z == 0, 0, g * (y / z)),
    ),
    "logaddexp": (
        lambda g, x, y: g * call("sigmoid", x - y),
        lambda g, x, y: g * call("sigmoid", y - x),
    ),
    "erf": (lambda g, x: g * (call("exp", -(x * x)) * (2 / sqrt(pi))),),
    "erfc": (lambda g, x: g * (call("exp", -(x * x)) * (-2 / sqrt(pi))),),
    "sigmoid": (lambda g, z: g * (z * (1 - z)),),
    "silu": (_silu,),
    "gelu": (_gelu,),
    "exact_gelu": (_exact_gelu,),
    "floor_divide": (None, None),
    **dict.fromkeys(("ceil", "floor", "trunc", "round", "rint"), (None,)),
}

_OPERAND_NAMES = "xyw"


@cache
def _parameters(partial: Callable[..., Term]) -> tuple[str, ...]:
    """Return the names of a formula's parameters, after g."""
    return partial.__code__.co_varnames[1 : partial.__code__.co_argcount]


@cache
def _places_of_reads(operation: Apply) -> list[int]:
    """Return which operand of the function each read is. The others are scalars."""
    return [place for place, is_scalar in enumerate(operation.is_scalar) if not is_scalar]


def _partial(step: Step, number: int) -> Partial:
    operation = step.operation
    assert isinstance(operation, Apply)
    is_real_sign = operation.function == "sign" and operation.result.kind != "c"
    if operation.result not in dtypes.INEXACT or is_real_sign:
        return None
    return PARTIALS[operation.function][_places_of_reads(operation)[number]]


def _needs(step: Step, wanted: Sequence[bool]) -> Iterator[int]:
    places = _places_of_reads(step.operation)
    for number, is_wanted in enumerate(wanted):
        for name in _parameters(_partial(step, number)) if is_wanted else ():
            if name == "z":
                yield RESULT
            elif (place := _OPERAND_NAMES.index(name)) in places:
                yield places.index(place)


def _values(backward: Backward) -> dict[str, Term]:
    """Return the kept operands and the scalars by name, in the type that the function worked in."""
    operation: Apply = backward.operation
    values: dict[str, Term] = {}
    words = (backward.scalar(*pair) for pair in enumerate(operation.scalar_types))
    for place, dtype in enumerate(operation.types):
        name = _OPERAND_NAMES[place]
        if operation.is_scalar[place]:
            values[name] = complex(next(words), next(words)) if dtype.kind == "c" else next(words)
        elif (number := _places_of_reads(operation).index(place)) in backward.values:
            values[name] = backward.values[number].astype(dtype).widened()
    if RESULT in backward.values:
        values["z"] = backward.values[RESULT].astype(operation.result).widened()
    return values


def clear_masked(g: Tensor, cotangent: Tensor) -> Tensor:
    """Return `cotangent`, which is g times a derivative, with 0 for 0 times NaN or Inf."""
    if g.is_complex or cotangent.is_complex:
        cleared: Tensor = where((g == 0) & call("isnan", cotangent), 0, cotangent)
    else:
        cleared = call("clear_masked", g, cotangent)
    return cleared


def _pull_back(backward: Backward) -> list[Cotangent]:
    operation: Apply = backward.operation
    g, values, name = backward.cotangent, _values(backward), operation.function
    g = g.astype(dtypes.arithmetic_type(operation.result))
    cotangents: list[Cotangent] = []
    for number, is_wanted in enumerate(backward.wanted):
        partial = _partial(backward.step, number) if is_wanted else None
        if partial is None:
            cotangents.append(None)
            continue
        operands = [values[parameter] for parameter in _parameters(partial)]
        if name in HOLOMORPHIC:
            cotangent = partial(g.conjugate(), *operands).conjugate()
        else:
            cotangent = partial(g, *operands)
        if not isinstance(cotangent, Tensor):  # a condition that is a number has left it out
            cotangent = None
        elif backward.is_masked and name not in SELECTING and _has_tensor(operands):
            cotangent = clear_masked(g, cotangent)
        cotangents.append(cotangent)
    backward.is_masked |= name in ("where", "clear_masked")
    return cotangents


def _has_tensor(operands: Sequence[Any]) -> bool:
    return any(isinstance(x, Tensor) for x in operands)


def _split(backward: Backward) -> list[Cotangent]:
    axis, start = backward.operation.axis, 0
    pieces: list[Cotangent] = []
    for layout in backward.step.reads:
        pieces.append(backward.cotangent.sliced(axis, start, start + layout.shape[axis]))
        start += layout.shape[axis]
    return pieces


APPLY = Rule(_pull_back, _needs, lambda step, n: _partial(step, n) is not None, keeps_mask=True)
CONCAT = Rule(_split, keeps_mask=True)
