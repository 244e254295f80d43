"""The table from PyTorch's operators to cuelist's functions. The modules beside it fill it.

An entry takes what PyTorch expects of the result, and then the operator's arguments. Its result is
given that type, shape and those strides afterwards. Views need no entry.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import torch

Entry: TypeAlias = Callable[..., Any]
OPERATORS: dict[Any, Entry] = {}
# Our own decompositions, by overload. They are written in PyTorch, and applied while it traces.
DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {}


def operators_named(names: str) -> list[Any]:
    """A name is that of an operator in `aten` with all its overloads, or of one overload."""
    operators = []
    for name in names.split():
        found = torch.ops if name.startswith(("prims.", "cuelist.")) else torch.ops.aten
        for part in name.split("."):
            found = getattr(found, part)
        operators.append(found)
    return operators


def register(names: str, entry: Entry) -> None:
    OPERATORS.update(dict.fromkeys(operators_named(names), entry))


def operator(names: str) -> Callable[[Entry], Entry]:
    def decorate(entry: Entry) -> Entry:
        register(names, entry)
        return entry

    return decorate


def entry_for(overload: Any) -> Entry | None:
    return OPERATORS.get(overload) or OPERATORS.get(getattr(overload, "overloadpacket", None))
