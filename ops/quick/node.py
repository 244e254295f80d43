"""What an operation implements to be a node of an expression tree, on both devices.

An operation subclasses `PointwiseNode` or `ReducingNode`. On the GPU its code can use three things:

- An access is an offset that the kernel works out at each point, from a layout. Most accesses
  address an operand. One with no memory behind it is a position, such as the index in `arange`.
- A scalar is a Python number of the program.
- A constant is an integer that follows from the layouts, such as the length of a gathered axis.

Their values are all kernel parameters, so none of them is part of the kernel's source.
"""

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

# A tree without its layouts, which is all that a kernel's source depends on. It has the operation,
# the type of its result, and then an item for each access: the signature of an inlined subtree, the
# type of an operand in memory, or None for a position. In float32, `a * b + c` is
# (add, f32, (multiply, f32, f32, f32), f32).
TreeSignature: TypeAlias = tuple[Any, ...]


class OperandCode(Protocol):
    """The CUDA expressions for one of a node's accesses, at the current point."""

    @property
    def dtype(self) -> DType: ...

    def value(self) -> str:
        """Return its value, which is loaded before all arithmetic, or computed by a subtree."""

    def address(self) -> str:
        """Return its address, for a node that must do the load itself, as a gather does."""

    def position(self) -> str:
        """Return its offset in elements."""


class NodeCode(NamedTuple):
    """The CUDA expressions that a node may use in its own code."""

    dtype: DType  # of the node's result
    accesses: Sequence[OperandCode]
    scalars: Sequence[str]
    constants: Sequence[str]
    result: str  # the address of the result if the node is the root, and otherwise empty


class TreeNode(Generic):
    """An operation that can be part of an expression tree."""

    @property
    def scalar_types(self) -> list[DType]:
        return []

    @property
    def code_size(self) -> int:
        """How much it adds to a kernel, where plain arithmetic adds 1."""
        return 1

    def constant_count(self, accesses: int) -> int:
        """Return how many constants `accesses` gives, when it gives this many layouts."""
        return 0

    def accesses(self, step: Step) -> tuple[Sequence[Layout], Sequence[int]]:
        """Return the layouts of the step's accesses, and its constants.

        The layouts are over the axes of the kernel's points. The operands' come first, and then
        those of any positions.
        """
        return step.reads, ()

    def can_inline(self, step: Step, number: int, result: Layout) -> bool:
        """Return whether operand `number` can be computed in this step's kernel, not loaded.

        `result` is the layout that the operand's producer writes.
        """
        return step.reads[number] == result

    @abstractmethod
    def cuda_at_point(self, code: NodeCode) -> str:
        """Return a pointwise node's value as an expression, or another node's statements."""

    @abstractmethod
    def numpy_on_arrays(
        self, step: Step, operands: Sequence[Array], scalars: Sequence[Any], frame: Frame
    ) -> Any:
        """Return the whole result, in any shape that broadcasts to the step's."""

    def numpy_store(self, result: Array, value: Any) -> None:
        """Write what `numpy_on_arrays` returned to memory. It is called only on a tree's root."""
        result[...] = value

    def view_of_inlined(self, step: Step, value: Array, written: Layout) -> Array:
        """Return the operand as this step reads it, given the `value` of its inlined producer."""
        return value


def flatten(tree: Tree, accesses: list[Layout], constants: list[int]) -> TreeSignature:
    """Return the tree's signature, and append its layouts and constants to the two lists.

    They are in the order in which `Formula` numbers them: the accesses from left to right, and a
    node's constants after those of its subtrees.
    """
    step: Step = tree[0]
    node: TreeNode = step.operation  # type: ignore[assignment]
    layouts, words = node.accesses(step)
    signature: list[Any] = [node, step.writes[0].dtype]
    # `tree[number]` is the operand's subtree. Layouts beyond the tree's operands are positions.
    for number, layout in enumerate(layouts, 1):
        if number < len(tree) and tree[number]:
            signature.append(flatten(tree[number], accesses, constants))
        else:
            accesses.append(layout)
            signature.append(layout.dtype if number < len(tree) else None)
    constants += words
    return tuple(signature)
