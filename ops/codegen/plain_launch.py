"""Launches a handwritten kernel that takes no epilogue."""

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
    """A launch reads the regions among its parameters, and writes the outputs."""

    def __init__(self, group: Group, lowering: Lowering) -> None:
        self._group, self._lowering = group, lowering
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
        self._lowering.emit(self._group, name, call, reads=reads, writes=writes)

    def scratch(self, dtype: dtypes.DType, shape: Shape) -> Region:
        return self._lowering.scratch(contiguous(dtype, shape))

    def cleared_words(self, count: int) -> Region:
        words = self.scratch(dtypes.uint64, (count,))
        parameters: dict[str, Value] = {"words": Output(words), "count": count}
        self.launch("common/clear.cu", {}, parameters, blocks=ceil_div(count, THREADS))
        return words
