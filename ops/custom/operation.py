"""A user's own CUDA kernel as an operation."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from attrs import field, frozen

from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import Dim3, Frame, KernelCall, KernelSource, ScalarWord, Word
from cuelist.engine.ir.operation import Command, Region
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.ops.custom.signature import Parameter


@frozen(eq=False)
class Definition:
    source: KernelSource
    parameters: tuple[Parameter, ...]
    reference: Callable[..., object] | None = field(repr=False)  # only the CPU runs it


@frozen
class UserLaunch(Primitive):
    """Every pointer is among its reads, and those that are not const are its writes too."""

    kernel: Definition
    grid: Dim3
    block: Dim3
    shared_bytes: int

    def in_numpy(self, group: Group) -> HostLaunch:
        return HostLaunch(self.kernel.source.name, partial(self._evaluate, self._words(group.lead)))

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        source, parameters = self.kernel.source, tuple([(w,) for w in self._words(group.lead)])
        call = KernelCall(source, self.grid, self.block, parameters, int(self.shared_bytes))
        lowering.emit(group, source.name, call)

    def _words(self, command: Command) -> list[Word]:
        regions, numbers = iter(command.reads), iter(range(command.first_scalar, 2**63))
        parameters = self.kernel.parameters
        return [
            next(regions) if p.is_pointer else ScalarWord(next(numbers), np.dtype(p.type_name))
            for p in parameters
        ]

    def _evaluate(self, words: Sequence[Word], frame: Frame) -> None:
        arguments = []
        for parameter, word in zip(self.kernel.parameters, words, strict=True):
            if isinstance(word, Region):
                array = frame.array(word).view()
                array.flags.writeable = not parameter.is_const
                arguments.append(array)
            elif isinstance(word, ScalarWord):
                arguments.append(frame.scalar(*word).item())
        assert self.kernel.reference is not None
        self.kernel.reference(*arguments)
