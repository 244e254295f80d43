"""Random arguments for the differential tests. A generator is a function of one `Draw`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import cuelist as cl
from tests.support import checks

MATRIX_FORMS = ("plain", "plain", "plain", "strided", "reversed", "transposed", "broadcast")
WRITABLE_FORMS = MATRIX_FORMS[:-1]
HOST_FORMS = ("array", "python", "scalar")  # "python" is a nested list, or a number if 0-d
FORMS = MATRIX_FORMS + HOST_FORMS
TYPES = checks.TYPES + checks.COMPLEXES
NUMPY_TYPES = [dtype for dtype in TYPES if dtype != cl.bfloat16]


@dataclass
class Operand:
    """Values, and the form in which a function gets them. `source` is all of their storage."""

    source: np.ndarray
    shape: tuple
    form: str

    @property
    def dtype(self):
        return self.source.dtype

    @property
    def ndim(self):
        return len(self.shape)

    def view(self, xp, source):
        """The argument, given `source` as an array of the namespace `xp`."""
        match self.form:
            case "strided":
                return source[..., 1]
            case "reversed":
                return source[::-1]
            case "transposed":
                return source.T
            case "broadcast":
                return xp.broadcast_to(source, self.shape)
            case "python":
                return source.tolist()
            case "scalar":
                return source[()]
        return source

    def __repr__(self):
        return f"<{self.form} {self.dtype} {self.shape} {self.view(np, self.source)!r}>"


class Draw:
    """The choices of one trial. Its operands mostly share `shape` and `dtype`, so that they fit."""

    def __init__(self, rng):
        self.rng = rng
        self.shape = self.new_shape()
        self.dtype = self.pick(*TYPES, cl.float32, cl.float64, cl.int64)
        self.arguments = []  # the positional ones that have been drawn so far

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def value(self, generator):
        """Anything but a function stands for itself."""
        is_generator = isinstance(generator, Callable) and not isinstance(
            generator, type | np.dtype
        )
        return generator(self) if is_generator else generator

    def integer(self, low, high):
        """Both ends are included."""
        return int(self.rng.integers(low, high + 1))

    def size(self):
        return 0 if self.chance(0.05) else self.pick(1, 2, 3, 3, 4, 5)

    def new_shape(self, *ranks):
        return tuple([self.size() for _ in range(self.pick(*ranks or (0, 1, 1, 2, 2, 2, 3)))])

    def broadcastable(self):
        """A shape that broadcasts to the trial's, or now and then any shape."""
        if self.chance(0.05):
            return self.new_shape()
        kept = self.shape[self.pick(0, 0, self.integer(0, len(self.shape))) :]
        return tuple([1 if self.chance(0.15) else size for size in kept])

    def axis(self):
        """An axis of the first argument, or now and then one that it lacks."""
        rank = getattr(self.arguments[0], "ndim", 2) if self.arguments else len(self.shape)
        if not rank or self.chance(0.05):
            return self.pick(rank + 1, -rank - 2)
        return self.integer(-rank, rank - 1)

    def axes(self):
        if self.chance(0.5):
            return self.pick(self.axis(), self.axis(), None)
        return tuple([self.axis() for _ in range(self.pick(0, 1, 2, 2))])

    def values(self, shape, dtype, low=-8, high=8, special=True):
        """Every float type holds these exactly. `special` adds NaN, Inf or integers' limits."""
        dtype = np.dtype(dtype)
        if dtype == cl.bool:
            return np.asarray(self.rng.random(shape) < 0.5)
        if dtype.kind == "c":
            values = np.empty(shape, dtype)
            values.real = self.values(shape, values.real.dtype, low, high, special)
            values.imag = self.values(shape, values.real.dtype, low, high, special)
            return values
        if dtype.kind in "iu":
            low = max(low, 0) if dtype.kind == "u" else low
            values = np.array(self.rng.integers(low, high + 1, shape), dtype)
            # Wider integers stay below the largest float16, since they may be converted to it.
            limits = np.iinfo(dtype)
            rare = [max(limits.min, -2048), min(limits.max, 2048)]
        else:
            values = np.array(self.rng.integers(4 * low, 4 * high + 1, shape) / 4).astype(dtype)
            rare = [np.nan, np.inf, -np.inf, -0.0]
        if special and self.chance(0.2):
            chosen = self.rng.choice(rare, shape).astype(dtype)
            values = np.where(self.rng.random(shape) < 0.3, chosen, values)
        return values

    def operand(self, values, forms=FORMS):
        """These values in one of `forms`. "broadcast" repeats their first row."""
        values, form = np.array(values, order="C"), self.pick(*forms)
        is_unfit = {
            "reversed": not values.ndim,
            "broadcast": not values.ndim,
            "scalar": values.ndim or values.dtype == cl.bfloat16,
            "python": not values.size,
        }
        form, source = "plain" if is_unfit.get(form) else form, values
        match form:
            case "strided":
                source = np.stack([np.ones_like(values), values], -1)
            case "reversed":
                source = values[::-1].copy()
            case "transposed":
                source = values.T.copy()
            case "broadcast":
                source = values[:1].copy()
            case "python":
                source = np.array(values.tolist())
        return Operand(source, values.shape, form)

    def array(self, shape=None, types=TYPES, forms=FORMS, **options):
        """An operand, by default of the trial's shape. `options` are those of `values`."""
        dtype = self.dtype if self.dtype in types and self.chance(0.7) else self.pick(*types)
        shape = self.shape if shape is None else self.value(shape)
        return self.operand(self.values(shape, dtype, **options), forms)


def array(shape=None, types=TYPES, forms=FORMS, **options):
    return lambda draw: draw.array(shape, types, forms, **options)


def partner(types=TYPES, forms=FORMS, **options):
    """A further operand, which mostly broadcasts against the first."""
    return array(Draw.broadcastable, types, forms, **options)


def of_rank(*ranks):
    return lambda draw: draw.new_shape(*ranks)


def one_of(*generators):
    return lambda draw: draw.value(draw.pick(*generators))


def integer(low, high):
    return lambda draw: draw.integer(low, high)


axis, axes = Draw.axis, Draw.axes
flag = one_of(True, False)
dtype = one_of(*NUMPY_TYPES)
