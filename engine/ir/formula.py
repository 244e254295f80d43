"""A fused group: at most one anchor operation, and the element-wise work around it."""

from collections.abc import Container, Sequence
from typing import NamedTuple, TypeAlias

from attrs import frozen

from cuelist.engine.dtypes import DType
from cuelist.engine.ir.operation import Command, Operation, Region, Role
from cuelist.engine.layout import Layout, Shape

ELEMENT_WISE = (Role.POINTWISE, Role.GATHER, Role.SCATTER)


class Load(NamedTuple):
    region: Region

    @property
    def dtype(self) -> DType:
        return self.region.layout.dtype


class Produced(NamedTuple):
    """The element that the anchor has computed."""

    dtype: DType


class Term(NamedTuple):
    """An element-wise operation on earlier nodes. `table` is what it gathers or scatters."""

    operation: Operation
    arguments: tuple[int, ...]
    first_scalar: int
    dtype: DType
    table: Region | None


class Store(NamedTuple):
    region: Region
    node: int


Node: TypeAlias = Load | Produced | Term


@frozen
class Formula:
    """What happens at each point of `shape`: all loads, then the terms, then all stores.

    `consumed` is the node that a consuming anchor takes.
    """

    shape: Shape
    nodes: tuple[Node, ...]
    stores: tuple[Store, ...]
    consumed: int | None = None

    @property
    def reads(self) -> tuple[Region, ...]:
        loads = [node.region for node in self.nodes if isinstance(node, Load)]
        return (*loads, *self._tables(Role.GATHER))

    @property
    def writes(self) -> tuple[Region, ...]:
        return (*[store.region for store in self.stores], *self._tables(Role.SCATTER))

    @property
    def terms(self) -> list[Term]:
        return [node for node in self.nodes if isinstance(node, Term)]

    def _tables(self, role: Role) -> list[Region]:
        return [term.table for term in self.terms if term.table and term.operation.role is role]


@frozen
class Group:
    """`lead` is the anchor, or the last command of a group that has none."""

    lead: Command
    formula: Formula
    others: tuple["Group", ...] = ()

    @property
    def members(self) -> tuple["Group", ...]:
        """This group, and the independent ones that share its launch."""
        return (self, *self.others)

    @property
    def reads(self) -> tuple[Region, ...]:
        own = (
            self.lead.reads
            if self.lead.operation.role in (Role.TAKES_EPILOGUE, Role.OPAQUE)
            else ()
        )
        return own + self.formula.reads

    @property
    def writes(self) -> tuple[Region, ...]:
        own = (
            self.lead.writes
            if self.lead.operation.role in (Role.TAKES_PROLOGUE, Role.OPAQUE)
            else ()
        )
        return own + self.formula.writes


def without_first_axis(layout: Layout) -> Layout:
    return layout.select_axes(range(1, len(layout.shape)))


def _over(region: Region, shape: Shape) -> Region:
    """`region` with the group's shape, which has no axes of size 1."""
    return Region(region.slot, region.layout.squeeze().broadcast(shape))


def _table_over(region: Region, shape: Shape) -> Region:
    slot, layout = region
    row = without_first_axis(layout).squeeze().broadcast(shape)
    return Region(slot, row.insert_axis(0, layout.shape[0], layout.strides[0]))


def build_formula(shape: Shape, commands: Sequence[Command], needed: Container[int]) -> Formula:
    """Passes values between `commands` as nodes, and stores only those in `needed` slots."""
    nodes: list[Node] = []
    values: dict[Region, int] = {}
    stores: dict[Region, int] = {}
    consumed = None

    def value_of(region: Region) -> int:
        region = _over(region, shape)
        if region not in values:
            values[region] = len(nodes)
            nodes.append(Load(region))
        return values[region]

    for operation, reads, writes, first_scalar, _ in commands:
        role, dtype, table = operation.role, writes[0].layout.dtype, None
        if role is Role.TAKES_PROLOGUE:
            consumed = value_of(reads[0])
            continue
        if role is Role.GATHER:
            table, reads = _table_over(reads[0], shape), reads[1:]  # noqa: PLW2901
        elif role is Role.SCATTER:
            table = _table_over(writes[0], shape)
        if role is Role.TAKES_EPILOGUE:
            nodes.append(Produced(dtype))
        else:
            arguments = tuple([value_of(region) for region in reads])
            nodes.append(Term(operation, arguments, first_scalar, dtype, table))
        if role is not Role.SCATTER:
            written = _over(writes[0], shape)
            values[written] = len(nodes) - 1
            if written.slot in needed:
                stores[written] = len(nodes) - 1
    return Formula(shape, tuple(nodes), tuple([Store(*item) for item in stores.items()]), consumed)
