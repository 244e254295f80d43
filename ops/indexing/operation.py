"""Reads and writes through indices that are held on the device, as operations."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from attrs import frozen

from cuelist.engine.dtypes import Array
from cuelist.engine.ir.formula import Group, Term
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.operation import Role
from cuelist.engine.passes.lowering import HostLaunch, Lowering, Primitive
from cuelist.ops.codegen.pointwise import ElementWise
from cuelist.ops.indexing import cuda, meaning


@frozen
class Gather(ElementWise):
    role: ClassVar = Role.GATHER
    name = "take"

    def evaluate(self, term: Term, arguments: Sequence[Array], frame: Frame) -> Any:
        assert term.table is not None
        return meaning.gather(frame.array(term.table), arguments[0], frame)

    def expression(self, arguments: Sequence[str], scalars: Iterator[str], table: str) -> str:
        return f"{table}.read(at, lane, {arguments[0]}, failure)"


@frozen
class Scatter(ElementWise):
    """Takes an index, a value and, if the index may repeat, whether this is its last write."""

    role: ClassVar = Role.SCATTER
    name = "put"

    def evaluate(self, term: Term, arguments: Sequence[Array], frame: Frame) -> Any:
        assert term.table is not None
        meaning.scatter(frame.array(term.table), frame, *arguments)
        return np.zeros((), term.dtype)

    def expression(self, arguments: Sequence[str], scalars: Iterator[str], table: str) -> str:
        return f"{table}.write(at, lane, failure, {', '.join(arguments)})"


@frozen
class LastWrite(Primitive):
    """Marks each index that no later one repeats, so that parallel writes do not race."""

    extent: int

    def in_numpy(self, group: Group) -> HostLaunch:
        (indices,), (marks,) = group.lead.reads, group.lead.writes

        def run(frame: Frame) -> None:
            is_last = meaning.last_writes(frame.array(indices), self.extent)
            frame.array(marks)[...] = is_last.reshape(marks.layout.shape)

        return HostLaunch("last_write", run)

    def lower_to_cuda(self, group: Group, lowering: Lowering) -> None:
        cuda.emit_last_write(group, lowering, self.extent)
