"""Finds the last write of each repeated index on a GPU."""

from cuelist.engine import dtypes
from cuelist.engine.ir.group import Group
from cuelist.engine.layout import ceil_div, contiguous
from cuelist.engine.passes.lowering import Lowering
from cuelist.ops.codegen.kernel_source import kernel_call
from cuelist.ops.codegen.parameters import Output, Value

THREADS = 256
PHASES = 3


def emit_last_write(group: Group, lowering: Lowering, extent: int) -> None:
    (indices,), (marks,) = group.lead.reads, group.lead.writes
    count, latest = indices.layout.size, lowering.scratch(contiguous(dtypes.int64, (extent,)))
    for phase in range(PHASES):
        parameters: dict[str, Value] = {
            "indices": indices,
            "stride": indices.layout.strides[0],
            "count": count,
            "extent": extent,
            "latest": Output(latest),
            "is_last": Output(marks),
            "phase": phase,
        }
        call = kernel_call(
            "last_write",
            "indexing/last_write.cu",
            {},
            parameters,
            blocks=ceil_div(count, THREADS),
            block=THREADS,
        )
        lowering.emit(group, "last_write", call, reads=[indices], writes=[latest, marks])
