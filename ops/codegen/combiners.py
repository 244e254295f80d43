"""The table of the ways in which a reduction combines values, such as "sum" and "argmax".

A `Reduce` node names a row of it. kernels_cu/nest/combiners.cuh has the accumulators for the GPU.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cuelist.engine.dtypes import Array
from cuelist.engine.layout import Shape


class Combiner(NamedTuple):
    """One kind of reduction, for both devices.

    `partials` and `merged_by` name other rows, and say how to reduce in parts. Each part computes
    the reductions in `partials`, on as many of the arguments as each takes. `merged_by` then
    reduces those results over the parts. For an argmax, each part gives its maximum and the
    position of that, and an argmax over those pairs gives the answer.
    """

    cuda: str  # the name of its accumulator's struct
    numpy: Callable[..., Any]  # takes the axes and then the arguments, and keeps the axes as 1s
    arity: int  # the arguments that it takes for each element
    instructions: int  # roughly, for each element
    partials: tuple[str, ...]
    merged_by: str
    is_sum: bool = False  # if so, its rounding error grows with the number of serial additions


def _sum(axes: Shape, values: Array) -> Any:
    # NumPy adds rows one after another, which in float32 would lose more than the GPU does.
    wide = {"f": "f8", "c": "c16"}.get(values.dtype.kind)
    return np.add.reduce(values, axes, wide, keepdims=True)


def _keeping_axes(function: Callable[..., Any], axes: Shape, values: Array) -> Any:
    return function(values, axes, keepdims=True)


def _first_position(
    function: Callable[..., Any], axes: Shape, values: Array, positions: Array
) -> Any:
    """Return the lowest position of a maximum or minimum. As in NumPy, a NaN beats every number."""
    is_best = (values == _keeping_axes(function, axes, values)) | (values != values)
    return positions.min(axes, keepdims=True, where=is_best, initial=np.iinfo(positions.dtype).max)


COMBINERS = {
    "sum": Combiner("Sum", _sum, 1, 1, ("sum",), "sum", is_sum=True),
    "dot": Combiner(
        "Dot", lambda axes, a, b: _sum(axes, a * b), 2, 1, ("dot",), "sum", is_sum=True
    ),
    "prod": Combiner("Prod", partial(_keeping_axes, np.multiply.reduce), 1, 1, ("prod",), "prod"),
    "max": Combiner("Max", partial(_keeping_axes, np.maximum.reduce), 1, 2, ("max",), "max"),
    "min": Combiner("Min", partial(_keeping_axes, np.minimum.reduce), 1, 2, ("min",), "min"),
    "argmax": Combiner(
        "ArgMax", partial(_first_position, np.max), 2, 8, ("max", "argmax"), "argmax"
    ),
    "argmin": Combiner(
        "ArgMin", partial(_first_position, np.min), 2, 8, ("min", "argmin"), "argmin"
    ),
}
