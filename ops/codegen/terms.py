"""What every generator of CUDA writes in the same way: names and terms."""

from collections.abc import Sequence

from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import ScalarWord
from cuelist.engine.ir.nest import BoundNest, Term
from cuelist.ops.codegen.expression import expression_of
from cuelist.ops.codegen.parameters import Struct, cuda_type

MAX_NAME_PARTS = 5


def kernel_name(group: Group, *first: str) -> str:
    names = [name for member in group.members for name in member.names if name != "copy"]
    parts = [*first, *dict.fromkeys(names)]
    if parts == ["map"]:
        return "copy" if group.reads else "fill"
    return "_".join(parts[:MAX_NAME_PARTS]) + ("_etc" if len(parts) > MAX_NAME_PARTS else "")


def term_text(term: Term, arguments: Sequence[str], bound: BoundNest, struct: Struct) -> str:
    """Its scalars become members of `struct`."""
    expression = expression_of(term)
    for number, dtype in zip(term.scalars, expression.scalar_types, strict=True):
        struct.members[f"scalar{number}"] = ScalarWord(bound.scalars[number], dtype)
    text = expression.in_cuda(arguments, [f"scalar{number}.value" for number in term.scalars])
    return f"cast<{cuda_type(term.dtype)}>({text})"


def indented(lines: Sequence[str], spaces: int = 2) -> list[str]:
    return [" " * spaces + line for line in lines]
