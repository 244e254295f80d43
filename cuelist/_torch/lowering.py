"""Records one node of a graph as cuelist's operations."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from cuelist._array.matrix import Matrix
from cuelist._torch import (  # noqa: F401 (they fill the table)
    attention,
    dropout,
    layers,
    movement,
    pointwise,
    reductions,
)
from cuelist._torch.operands import check_operands
from cuelist._torch.seeds import draw_seeds
from cuelist._torch.table import entry_for
from cuelist._torch.values import Expected, Symbols, Unsupported
from cuelist.engine.engine import Engine
from cuelist.engine.errors import Error
from cuelist.ops.checks import check_rank

aten = torch.ops.aten


def is_view(node: Node) -> bool:
    if node.target in (aten._unsafe_view.default, operator.getitem):
        return True
    return bool(getattr(node.target, "is_view", False))


def require_entry(node: Node) -> None:
    if node.target is draw_seeds:
        raise Unsupported("")  # it is no fallback, since only PyTorch can advance its generator
    if not (entry_for(node.target) or node.target is aten.copy_.default or is_view(node)):
        is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        raise Unsupported("it draws from PyTorch's generator" if is_random else "cuelist lacks it")
    check_operands(node)


def expected(node: Node, engine: Engine, describe: Callable[[Any], Expected]) -> Any:
    """Describes the node's result. Of several, those that nothing uses are None."""

    def expect(fake: Any) -> Expected:
        if not isinstance(fake, torch.Tensor) or str(fake.device) != engine.device:
            raise Unsupported("it is on another device")
        return describe(fake)

    fake = node.meta.get("val")
    if not isinstance(fake, tuple | list):
        return expect(fake)
    used = {user.args[1] for user in node.users if user.users}
    return [expect(part) if n in used else None for n, part in enumerate(fake)]


def lower(node: Node, value_of: Callable[[Node], Any], symbols: Symbols, engine: Engine) -> Any:
    """A matrix, or several. Each has the strides that PyTorch expects, which its views rest on."""
    require_entry(node)
    entry = entry_for(node.target)
    out = expected(node, engine, lambda fake: Expected(symbols.layout(fake), engine, node))
    arguments, options = map_arg((node.args, node.kwargs), value_of)
    try:
        if node.target is aten.copy_.default:
            arguments[0][...] = arguments[1]
            return arguments[0]
        if entry is None:
            start = symbols.layout(node.args[0].meta["val"]).offset
            return _each(out, lambda part, _: _view(arguments[0], part, start))
        if isinstance(out, Expected) and not out.layout.size:
            return out.empty()
        results = entry(out, *arguments, **options)
        return conformed(results, out, [value_of(other) for other in node.all_input_nodes])
    except Error as error:
        raise Unsupported(str(error)) from None


def conformed(results: Any, out: Any, operands: Sequence[Any]) -> Any:
    """Gives an entry's results the types, shapes and strides that `out` describes."""
    taken = {x._view.buffer for x in operands if isinstance(x, Matrix)}
    return _each(out, lambda part, n: _conform(results if n is None else results[n], part, taken))


def _each(out: Any, function: Callable[[Expected, Any], Matrix]) -> Any:
    if isinstance(out, Expected):
        return function(out, None)
    return [part and function(part, number) for number, part in enumerate(out)]


def _view(base: Matrix, out: Expected, start: int) -> Matrix:
    view = base._view
    layout = out.layout.shifted(view.layout.offset - start)
    (low, high), (least, most) = layout.span, view.layout.span
    check_rank(layout.shape)
    if layout.dtype != base.dtype or (layout.size and not least <= low < high <= most):
        raise Unsupported("it views the storage as another type, or beyond its operand")
    return Matrix(view.with_layout(layout))


def _conform(result: Matrix, out: Expected, taken: set[Any]) -> Matrix:
    """A matrix of its own, as an operator that is no view promises."""
    result = result.astype(out.dtype, copy=False).reshape(check_rank(out.shape))
    view, layout = result._view, out.layout._replace(offset=0)
    is_whole = view.layout.offset == 0 and view.buffer.nbytes == layout.nbytes
    if (
        is_whole
        and view.buffer not in taken
        and view.layout.strides_in_use == layout.strides_in_use
    ):
        return Matrix(view.with_layout(layout))
    copy = out.empty()
    copy[...] = result
    return copy
