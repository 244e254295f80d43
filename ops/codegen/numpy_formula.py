"""Evaluates a formula with NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cuelist.engine.dtypes import Array
from cuelist.engine.ir.formula import Formula, Group, Load, Term
from cuelist.engine.ir.launch import Frame
from cuelist.engine.ir.operation import Command, Region
from cuelist.ops.codegen.expression import Expression


class NumpyFormula:
    def __init__(self, formula: Formula) -> None:
        self._formula = formula
        self._loads = {
            number: _without_repeats(node.region)
            for number, node in enumerate(formula.nodes)
            if isinstance(node, Load)
        }
        last_uses = {
            argument: number
            for number, node in enumerate(formula.nodes)
            if isinstance(node, Term)
            for argument in node.arguments
        }
        wanted = {formula.consumed, *(store.node for store in formula.stores)}
        self._dead_after: list[list[int]] = [[] for _ in formula.nodes]
        for argument, number in last_uses.items():
            if argument not in wanted:
                self._dead_after[number].append(argument)

    def run(
        self,
        frame: Frame,
        produced: Array | None = None,
        consume: Callable[[Array], object] | None = None,
    ) -> None:
        formula = self._formula
        values: list[Any] = []
        for number, node in enumerate(formula.nodes):
            if isinstance(node, Term):
                assert isinstance(node.operation, Expression)
                value = node.operation.evaluate(node, [values[n] for n in node.arguments], frame)
            elif isinstance(node, Load):
                value = frame.array(self._loads[number])
            else:
                assert produced is not None
                value = produced.reshape(formula.shape)
            values.append(value.astype(node.dtype, copy=False))
            for dead in self._dead_after[number]:
                values[dead] = None
        if consume and formula.consumed is not None:
            consume(np.broadcast_to(values[formula.consumed], formula.shape))
        for region, number in formula.stores:
            frame.array(region)[...] = values[number]


def with_epilogue(
    group: Group, produce: Callable[[Command, Frame], Array]
) -> Callable[[Frame], None]:
    """Runs `produce` for each member of the group, and then the work fused after it."""
    members = [(member.lead, NumpyFormula(member.formula)) for member in group.members]

    def run(frame: Frame) -> None:
        for command, formula in members:
            formula.run(frame, produce(command, frame))

    return run


def _without_repeats(region: Region) -> Region:
    """Leaves broadcasting to NumPy, which then computes a repeated value once."""
    slot, layout = region
    shape = tuple(
        [n if stride else 1 for n, stride in zip(layout.shape, layout.strides, strict=True)]
    )
    return Region(slot, layout._replace(shape=shape))
