"""The pieces of CUDA text that nests and epilogues write alike: kernels' names, and terms.

A term is an element-wise node of a nest.
"""

from collections.abc import Sequence

from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import ScalarWord
from cuelist.engine.ir.nest import BoundNest, Term
from cuelist.ops.codegen.expression import expression_of
from cuelist.ops.codegen.parameters import Value, cuda_type

MAX_NAME_PARTS = 5


def kernel_name(group: Group, *first: str) -> str:
    """Return `first` and the names of the group's operations, as in "reduce_multiply_sum"."""
    names = [name for member in group.members for name in member.names if name != "copy"]
    parts = [*first, *dict.fromkeys(names)]
    if parts == ["map"]:
        return "copy" if group.reads else "fill"
    return "_".join(parts[:MAX_NAME_PARTS]) + ("_etc" if len(parts) > MAX_NAME_PARTS else "")


def scalar_members(term: Term, bound: BoundNest) -> dict[str, Value]:
    """Return the struct members that pass the term's scalars to the kernel."""
    scalars = zip(term.scalars, expression_of(term).scalar_types, strict=True)
    return {f"scalar{n}": ScalarWord(bound.scalars[n], dtype) for n, dtype in scalars}


def term_expression(term: Term, arguments: Sequence[str]) -> str:
    """Return the term as a CUDA expression. Its struct must have the term's `scalar_members`."""
    text = expression_of(term).in_cuda(arguments, [f"scalar{n}.value" for n in term.scalars])
    return f"cast<{cuda_type(term.dtype)}>({text})"


def indented(lines: Sequence[str], spaces: int = 2) -> list[str]:
    return [" " * spaces + line for line in lines]
