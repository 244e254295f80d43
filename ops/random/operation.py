"""A draw of random values as an operation."""

from functools import partial
from typing import ClassVar

from attrs import frozen

from cuelist.engine.ir.group import Group
from cuelist.engine.ir.operation import Command, Role
from cuelist.engine.layout import Shape
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.ops.codegen.numpy_nest import with_epilogue
from cuelist.ops.codegen.terms import kernel_name
from cuelist.ops.random import cuda, meaning
from cuelist.ops.random.distribution import Distribution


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
