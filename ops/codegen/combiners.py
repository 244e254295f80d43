"""The ways in which a reduction combines values. kernels_cu/nest/combiners.cuh has their states."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cuelist.engine.dtypes import Array
from cuelist.engine.layout import Shape


class Combiner(NamedTuple):
    """A part of the elements leaves the results of `partials`, each on the first of the arguments
    that it takes. `merged_by` takes those of all parts as its arguments.
    """

    cuda: str
    numpy: Callable[..., Any]
    arity: int
    instructions: int
    partials: tuple[str, ...]
    merged_by: str
    rounds: bool = False


def _sum(axes: Shape, values: Array) -> Any:
    # NumPy adds rows one after another, which in float32 would lose more than the GPU does.
    return np.add.reduce(values, axes, "f8" if values.dtype.kind == "f" else None, keepdims=True)


def _whole(function: Callable[..., Any], axes: Shape, values: Array) -> Any:
    return function(values, axes, keepdims=True)


def _first_place(function: Callable[..., Any], axes: Shape, values: Array, places: Array) -> Any:
    is_best = (values == _whole(function, axes, values)) | (values != values)
    return places.min(axes, keepdims=True, where=is_best, initial=np.iinfo(places.dtype).max)


COMBINERS = {
    "sum": Combiner("Sum", _sum, 1, 1, ("sum",), "sum", rounds=True),
    "dot": Combiner(
        "Dot", lambda axes, a, b: _sum(axes, a * b), 2, 1, ("dot",), "sum", rounds=True
    ),
    "prod": Combiner("Prod", partial(_whole, np.multiply.reduce), 1, 1, ("prod",), "prod"),
    "max": Combiner("Max", partial(_whole, np.maximum.reduce), 1, 2, ("max",), "max"),
    "min": Combiner("Min", partial(_whole, np.minimum.reduce), 1, 2, ("min",), "min"),
    "argmax": Combiner("ArgMax", partial(_first_place, np.max), 2, 8, ("max", "argmax"), "argmax"),
    "argmin": Combiner("ArgMin", partial(_first_place, np.min), 2, 8, ("min", "argmin"), "argmin"),
}
