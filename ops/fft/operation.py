"""One batch of Fourier transforms, with no normalisation, as an operation."""

from typing import ClassVar, Literal

import numpy as np
from attrs import frozen

from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import Frame
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.ops.fft import cuda


@frozen(cache_hash=True)
class Fourier(Primitive):
    """Transforms its operand along all axes but the first, which is the batch.

    The types and shapes say which transform it is. A real operand gives the whole spectrum or half
    of it, and a real result comes from half a spectrum.
    """

    is_pure: ClassVar = True
    is_inverse: bool
    work_bytes: int  # of cuFFT's work area: see `LibraryCall`

    @property
    def name(self) -> str:
        return "ifft" if self.is_inverse else "fft"

    def in_numpy(self, group: Group) -> HostLaunch:
        (source,), result = group.lead.reads, group.lead.writes[-1]
        lengths = cuda.lengths_of(source.layout, result.layout)
        axes = range(1, len(lengths) + 1)
        if self.is_inverse:
            function = np.fft.ifftn if result.layout.dtype.kind == "c" else np.fft.irfftn
        else:
            function = np.fft.fftn if result.layout.shape == source.layout.shape else np.fft.rfftn
        unscaled: Literal["forward", "backward"] = "forward" if self.is_inverse else "backward"

        def run(frame: Frame) -> None:
            function(frame.array(source), lengths, axes, unscaled, frame.array(result))

        return HostLaunch(
            self.name, run, cuda.flops_of(source.layout, result.layout), route="NumPy"
        )

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        cuda.emit_transform(group, lowering, self.is_inverse, self.work_bytes)


@frozen(cache_hash=True)
class OverwritingFourier(Fourier):
    """A transform that overwrites its operand, which is therefore also the first of its writes.

    A complex result takes the operand's place. A real one is the second write.
    """

    is_pure: ClassVar = False
