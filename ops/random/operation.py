"""A draw of random values as an operation."""

from functools import partial

from attrs import frozen

from cuelist.engine.ir.formula import Group
from cuelist.engine.passes.lowering import HostLaunch, Lowering
from cuelist.ops.codegen.cuda_formula import formula_name
from cuelist.ops.codegen.numpy_formula import with_epilogue
from cuelist.ops.creation.operation import FromPosition
from cuelist.ops.random import cuda, meaning
from cuelist.ops.random.distribution import Distribution


@frozen
class Draw(FromPosition):
    """Reads the engine's seed and its number of draws so far."""

    distribution: Distribution

    def in_numpy(self, group: Group) -> HostLaunch:
        run = with_epilogue(group, partial(meaning.draw, self.distribution))
        return HostLaunch(self._name(group), run)

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        name = self._name(group)
        lowering.emit(group, name, cuda.draw_call(self.distribution, group, name))

    def _name(self, group: Group) -> str:
        return formula_name(group.formula, "philox", self.distribution.name)
