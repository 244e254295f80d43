"""The short way for an operation to launch handwritten kernels that take no epilogue.

    launcher = Launcher(group, lowering)
    launcher.launch("common/clear.cu", {}, {"words": Output(words), "count": 100}, blocks=1)

Scans, sorts, scatters and the small factorisations use it.
"""

from collections.abc import Mapping

from cuelist.engine import dtypes
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import Shape, ceil_div, contiguous
from cuelist.engine.passes.lowering import Lowering
from cuelist.ops.codegen.kernel_source import Config, kernel_call
from cuelist.ops.codegen.parameters import Output, Value

THREADS = 256


class Launcher:
    """Emits the launches of one group."""

    def __init__(self, group: Group, lowering: Lowering) -> None:
        self.group, self.lowering = group, lowering
        self.target = lowering.target

    def launch(
        self,
        file: str,
        config: Config,
        parameters: Mapping[str, Value],
        *,
        blocks: int,
        threads: int = THREADS,
        shared_bytes: int = 0,
    ) -> None:
        """Emit a launch of the kernel in `file`, which also gives the kernel its name.

        The launch is declared to read each `Region` in `parameters`, and to write each `Output`.
        The order of launches follows from that. Regions inside a list or a struct are not seen.
        """
        name = file.removeprefix("common/").removesuffix(".cu").replace("/", "_")
        call = kernel_call(
            name,
            file,
            {"THREADS": threads, **config},
            parameters,
            blocks=blocks,
            block=threads,
            shared_bytes=shared_bytes,
        )
        reads = [value for value in parameters.values() if isinstance(value, Region)]
        writes = [value.region for value in parameters.values() if isinstance(value, Output)]
        self.lowering.emit(self.group, name, call, reads=reads, writes=writes)

    def scratch(self, dtype: dtypes.DType, shape: Shape) -> Region:
        """Return contiguous temporary memory, whose contents are undefined."""
        return self.lowering.scratch(contiguous(dtype, shape))

    def cleared_words(self, count: int) -> Region:
        """Return `count` temporary 64-bit words, after emitting a launch that sets them to zero."""
        words = self.scratch(dtypes.uint64, (count,))
        parameters: dict[str, Value] = {"words": Output(words), "count": count}
        self.launch("common/clear.cu", {}, parameters, blocks=ceil_div(count, THREADS))
        return words
