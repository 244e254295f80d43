"""Scans and compaction as operations."""

from typing import ClassVar

import numpy as np
from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import Frame
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.ops.codegen.plain_launch import Launcher
from cuelist.ops.scan import cuda


@frozen
class Scan(Primitive):
    """Along the middle axis of [outer, length, inner]. Only the first axis may have gaps."""

    is_pure: ClassVar = True
    multiplies: bool

    def in_numpy(self, group: Group) -> HostLaunch:
        (source,), (result,) = group.lead.reads, group.lead.writes
        # NumPy adds one after another, which in float32 would lose more than the GPU does.
        wide = dtypes.widest_type(result.layout.dtype)
        function = np.multiply if self.multiplies else np.add

        def run(frame: Frame) -> None:
            frame.array(result)[...] = function.accumulate(frame.array(source), 1, wide)

        return HostLaunch("scan", run)

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        (source,), (result,) = group.lead.reads, group.lead.writes
        cuda.emit_scan(Launcher(group, lowering), source, result, self.multiplies)


@frozen
class Compact(Primitive):
    """Reads a mask and values, or else gives places. It writes only as far as it finds any.

    A second result, if there is one, takes the number of all that the mask picks.
    """

    def in_numpy(self, group: Group) -> HostLaunch:
        (mask, *source), (result, *count) = group.lead.reads, group.lead.writes

        def run(frame: Frame) -> None:
            places = np.flatnonzero(frame.array(mask))
            if count:
                frame.array(count[0])[...] = len(places)
            places = places[: result.layout.size]
            frame.array(result)[: len(places)] = (
                frame.array(source[0])[places] if source else places
            )

        return HostLaunch("compact", run)

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        mask, *values = group.lead.reads
        source = values[0] if values else None
        cuda.emit_compaction(Launcher(group, lowering), mask, source, *group.lead.writes)
