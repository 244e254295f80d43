"""What an operation gives in order to be a node of an expression tree, on both devices."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from cuelist.engine.dtypes import Array, DType
from cuelist.engine.ir.chain import Tree
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.operation import Step
from cuelist.engine.layout import Layout
from cuelist.engine.passes.quick.planner import Generic

# A tree without its sizes, which is all that a kernel's text rests on: the operation, the type of
# its result, and then for each access a form, the type in memory, or None if it is only a position.
Form: TypeAlias = tuple[Any, ...]


class Access(Protocol):
    """An operand at the current point, as expressions in CUDA."""

    @property
    def dtype(self) -> DType: ...

    def value(self) -> str:
        """Loaded ahead of all arithmetic, or computed by a subtree."""

    def address(self) -> str:
        """For a load that depends on other values."""

    def position(self) -> str:
        """Its offset in elements."""


class NodeCode(NamedTuple):
    """What a node's CUDA may name. `result` is where it is stored, if the node is the root."""

    dtype: DType
    accesses: Sequence[Access]
    scalars: Sequence[str]
    constants: Sequence[str]
    result: str


class TreeNode(Generic):
    @property
    def scalar_types(self) -> list[DType]:
        return []

    @property
    def code_size(self) -> int:
        """How much it adds to a kernel, where plain arithmetic adds 1."""
        return 1

    def constant_count(self, accesses: int) -> int:
        return 0

    def accesses(self, step: Step) -> tuple[Sequence[Layout], Sequence[int]]:
        """The offset and strides of each operand over the result's axes, followed by those of any
        positions that it needs; and the integers, such as a table's length, that it takes.
        """
        return step.reads, ()

    def can_inline(self, step: Step, number: int, result: Layout) -> bool:
        return step.reads[number] == result

    @abstractmethod
    def cuda_at_point(self, code: NodeCode) -> str:
        """Its value, if it is pointwise. Otherwise the statements that do its work there."""

    @abstractmethod
    def numpy_on_arrays(
        self, step: Step, operands: Sequence[Array], scalars: Sequence[Any], frame: Frame
    ) -> Any:
        """Its whole result, in a shape that broadcasts to the step's, for `numpy_store`."""

    def numpy_store(self, result: Array, value: Any) -> None:
        result[...] = value

    def view_of_inlined(self, step: Step, value: Array, written: Layout) -> Array:
        """The operand that the step reads, given the `value` that an inlined step computed."""
        return value


def flatten(tree: Tree, accesses: list[Layout], constants: list[int]) -> Form:
    """Gives the form, and appends each node's accesses and constants after its subtrees' own."""
    step: Step = tree[0]
    node: TreeNode = step.operation  # type: ignore[assignment]
    layouts, words = node.accesses(step)
    form: list[Any] = [node, step.writes[0].dtype]
    for number, layout in enumerate(layouts, 1):
        if number < len(tree) and tree[number]:
            form.append(flatten(tree[number], accesses, constants))
        else:
            accesses.append(layout)
            form.append(layout.dtype if number < len(tree) else None)
    constants += words
    return tuple(form)
