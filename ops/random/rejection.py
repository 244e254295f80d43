"""Draws by rejection, in which an element makes attempts until one is accepted.

Each element has a stream of its own, so its value depends only on the state, its position and its
own parameters. Both devices make the same attempts. Their values differ by rounding, and in the
rare element where rounding decides an attempt.
"""

from collections.abc import Callable
from itertools import count
from math import inf
from typing import Any, NamedTuple

import numpy as np
from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array
from cuelist.engine.errors import ArgumentError, failure_code
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import FailureWord, Frame, ScalarWord
from cuelist.engine.ir.operation import Command, Region
from cuelist.engine.layout import ceil_div
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.ops.codegen.kernel_source import Config, kernel_call
from cuelist.ops.codegen.parameters import Output, Value
from cuelist.ops.random.counts import attempt_binomial, attempt_poisson
from cuelist.ops.random.cuda import THREADS, items_per_thread
from cuelist.ops.random.gamma import attempt_beta, attempt_gamma
from cuelist.ops.random.streams import Streams

WINDOW = 1 << 14  # the CPU draws so many elements at a time, which keeps its arrays in the cache


class Sampler(NamedTuple):
    """A distribution with two parameters. `is_valid` takes numbers or arrays."""

    attempt: Callable[[Streams, Array, Array], tuple[Array, Array]]
    is_valid: Callable[[Any, Any], Any]
    requirement: str


# In the order of kernels_cu/random/rejection.cu.
SAMPLERS = {
    "gamma": Sampler(
        attempt_gamma,
        lambda shape, scale: (shape >= 0) & (shape < inf) & (scale >= 0),
        "gamma needs a finite shape of 0 or more, and a scale of 0 or more.",
    ),
    "beta": Sampler(
        attempt_beta,
        lambda a, b: (a > 0) & (a < inf) & (b > 0) & (b < inf),
        "beta needs a and b to be finite, and above 0.",
    ),
    "poisson": Sampler(
        attempt_poisson,
        lambda lam, _: (lam >= 0) & (lam <= 2.0**52),
        "poisson needs lam from 0 to 2**52.",
    ),
    "binomial": Sampler(
        attempt_binomial,
        lambda n, p: (n >= 0) & (n < 2.0**53) & (n == np.floor(n)) & (p >= 0) & (p <= 1),
        "binomial needs a whole n from 0 to 2**53 - 1, and p from 0 to 1.",
    ),
}
# These are registered on import, since a schedule from the disk cache may report one.
_FAILURE_CODES = {name: failure_code(ArgumentError, x.requirement) for name, x in SAMPLERS.items()}


@frozen
class RejectionDraw(Primitive):
    """Reads a stream's state, and then the parameters that are matrices, in the result's shape.

    The other parameters are float64 scalars.
    """

    sampler: str
    is_matrix: tuple[bool, ...]

    @property
    def name(self) -> str:
        return f"draw_{self.sampler}"

    @property
    def may_fail(self) -> bool:
        return any(self.is_matrix)

    def in_numpy(self, group: Group) -> HostLaunch:
        command, sampler = group.lead, SAMPLERS[self.sampler]

        def run(frame: Frame) -> None:
            seed, draw = map(int, frame.array(command.reads[0]).view(np.uint64))
            result = frame.array(command.writes[0])
            parameters = [
                frame.array(x) if isinstance(x, Region) else frame.scalar(*x)
                for x in self._parameters(command)
            ]
            for start in range(0, result.size, WINDOW):
                window = slice(start, min(start + WINDOW, result.size))
                first, second = (
                    np.broadcast_to(x, result.shape).flat[window].astype(np.float64)
                    for x in parameters
                )
                if not np.all(sampler.is_valid(first, second)):
                    frame.fail(ArgumentError(sampler.requirement))
                    result[...] = 0
                    return
                streams = Streams(seed, draw, np.arange(start, window.stop, dtype=np.uint64))
                result.flat[window] = _accepted_values(sampler, streams, first, second)

        return HostLaunch(self.name, run)

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        command = group.lead
        result, given = command.writes[0], self._parameters(command)
        size = result.layout.size
        # The kernel finds an element's parameters with a division for each axis, so the axes are
        # joined if all the matrices allow it.
        shape, layouts = result.layout.shape, [region.layout for region in command.reads[1:]]
        flat = [joined for layout in layouts if (joined := layout.reshape((size,)))]
        if len(flat) == len(layouts):
            shape, layouts = (size,), flat
        items = items_per_thread(size, lowering.target)
        parameters: dict[str, Value] = {
            "seed_and_draw": command.reads[0],
            "result": Output(result),
            "count": size,
            "items": items,
            "shape": [*shape],
        }
        for name, x in zip(("first", "second"), given, strict=True):
            strides = layouts.pop(0).strides if isinstance(x, Region) else (0,) * len(shape)
            parameters |= {name: x, f"{name}_strides": [*strides]}
        if self.may_fail:
            parameters |= {"failure": FailureWord(), "code": _FAILURE_CODES[self.sampler]}
        config: Config = {
            "SAMPLER": list(SAMPLERS).index(self.sampler),
            "Result": result.layout.dtype,
            "HAS_MATRIX": any(self.is_matrix),
            "RANK": len(shape),
            "THREADS": THREADS,
        }
        blocks = ceil_div(size, THREADS * items)
        call = kernel_call(
            self.name, "random/rejection.cu", config, parameters, blocks=blocks, block=THREADS
        )
        lowering.emit(group, self.name, call)

    def _parameters(self, command: Command) -> list[Region | ScalarWord]:
        matrices, numbers = iter(command.reads[1:]), count(command.first_scalar)
        return [
            next(matrices) if is_matrix else ScalarWord(next(numbers), dtypes.float64)
            for is_matrix in self.is_matrix
        ]


def _accepted_values(sampler: Sampler, streams: Streams, first: Array, second: Array) -> Array:
    """Return each element's first accepted value. Only those that were rejected try again."""
    values, is_accepted = sampler.attempt(streams, first, second)
    if (again := ~is_accepted).any():
        rest = streams._replace(elements=streams.elements[again], attempt=streams.attempt + 1)
        values[again] = _accepted_values(sampler, rest, first[again], second[again])
    return values
