"""A draw of random values as an operation."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import ClassVar

from attrs import frozen

from cuelist.engine.ir.group import Group
from cuelist.engine.ir.operation import Command, Operation, Region, Role, Step
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Layout, Shape
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.ops.codegen.numpy_nest import with_epilogue
from cuelist.ops.codegen.terms import kernel_name
from cuelist.ops.elementwise.steps import apply_step
from cuelist.ops.random import cuda, meaning
from cuelist.ops.random.distribution import PARAMETERS, Distribution


@frozen
class Draw(Primitive):
    """Reads the engine's seed and its number of draws so far."""

    role: ClassVar = Role.TAKES_EPILOGUE
    distribution: Distribution

    def result_grid(self, command: Command) -> Shape:
        return (command.writes[0].layout.size,)

    def in_numpy(self, group: Group) -> HostLaunch:
        run = with_epilogue(group, partial(meaning.draw, self.distribution))
        return HostLaunch(self._name(group), run)

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        name = self._name(group)
        lowering.emit(group, name, cuda.draw_call(self.distribution, group, name))

    def _name(self, group: Group) -> str:
        return kernel_name(group, "philox", self.distribution.name)


@frozen
class DrawAndCount(Operation):
    """A `Draw` and then its `counting_step`, as one step, which plain work starts more quickly.

    It reads the state, and writes the state and then the values. Its last scalar is the count's 1.
    """

    role: ClassVar = Role.TAKES_EPILOGUE
    distribution: Distribution

    @property
    def name(self) -> str:
        return "draw"

    def decompose(
        self, command: Command, target: Target, scratch: Callable[[Layout], Region]
    ) -> list[Command]:
        # An operation that is planned by itself has a slot for each operand, even if two are the
        # same memory. Reading the written one keeps the count after the draw.
        state, values = command.writes
        counting = counting_step(state.layout)
        draws = (Region(state.slot, counting.writes[0]),)
        one = command.first_scalar + len(PARAMETERS[self.distribution.name])
        return [
            command._replace(operation=Draw(self.distribution), reads=(state,), writes=(values,)),
            Command(counting.operation, draws, draws, one, command.position),
        ]


@lru_cache(maxsize=16)
def counting_step(state: Layout) -> Step:
    """Return the step that adds a scalar to the number of draws, in place."""
    draws = state.narrow(0, 1, 1)
    return apply_step("add", (draws, int), draws)
