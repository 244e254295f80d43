"""What a rule of differentiation is given, and what it gives."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from attrs import define, frozen

from cuelist.engine.dtypes import DType
from cuelist.engine.ir.operation import Step
from cuelist.engine.ir.program import SCALAR_BYTES
from cuelist.engine.layout import Layout
from cuelist.engine.runtime.runtime import View
from cuelist.ops.derivatives.tensor import Tensor

RESULT = -1  # a step's operands are numbered from its reads on, so this is its last result


class Sparse(NamedTuple):
    """A cotangent that is mostly zeros. `add_to` adds it in place to a tensor of that operand."""

    add_to: Callable[[Tensor], None]


Cotangent: TypeAlias = Tensor | Sparse | None


@define
class Backward:
    """One step, as its rule sees it.

    `cotangents` has one for each result, or None if that is zero. `wanted` says which reads need
    one. `values` has the operands that the rule asked for, as they were then, by their numbers.
    They have the shapes of the step's layouts, but perhaps other strides.

    `is_masked` says that some of the cotangent is zero because `where` left those elements out. A
    rule sets it to say the same of what it returns.
    """

    step: Step
    scalars: bytes
    wanted: Sequence[bool]
    values: dict[int, Tensor]
    cotangents: Sequence[Tensor | None]
    is_masked: bool

    @property
    def operation(self) -> Any:
        return self.step.operation

    @property
    def cotangent(self) -> Tensor:
        """That of the last result, for a step that has just one that can be differentiated."""
        return next(g for g in reversed(self.cotangents) if g is not None)

    def scalar(self, number: int, dtype: DType) -> Any:
        return np.frombuffer(self.scalars, dtype, 1, number * SCALAR_BYTES).item()


def _nothing(step: Step, wanted: Sequence[bool]) -> Iterable[int]:
    return ()


def _always(step: Step, number: int) -> bool:
    return True


@frozen
class Rule:
    """How to differentiate one class of operation.

    `pull_back` gives a cotangent for each of the first reads. It has the shape of that read, but
    may have size 1 where the read is broadcast, if it is summed over that axis already.

    `needs` gives the numbers of the operands whose values it reads, which the tape then keeps.
    `depends_on` says whether the results vary with a read. They do not for a sign or a draft.

    With `keeps_mask`, each element of a read's cotangent rests on few of the result's, so that the
    zeros of a mask reach it.

    With `updates`, the step overwrites only some of its result. The rule then gets that cotangent
    itself, and must clear those elements in it.

    `with_residuals` takes a step and its operands, and gives those that the tape records instead.
    That step has the same results, and then further ones that only `pull_back` reads.
    """

    pull_back: Callable[[Backward], Sequence[Cotangent]]
    needs: Callable[[Step, Sequence[bool]], Iterable[int]] = _nothing
    depends_on: Callable[[Step, int], bool] = _always
    keeps_mask: bool = False
    updates: bool = False
    with_residuals: Callable[[Step, Sequence[View]], tuple[Step, Sequence[View]]] | None = None


def needing(*numbers: int) -> Callable[[Step, Sequence[bool]], Iterable[int]]:
    return lambda step, wanted: numbers


def needing_reads(step: Step, wanted: Sequence[bool]) -> Iterable[int]:
    return range(len(step.reads))


def needing_the_other(step: Step, wanted: Sequence[bool]) -> Iterable[int]:
    """For a product of two operands, the cotangent of each needs only the other."""
    return [1 - number for number in (0, 1) if wanted[number]]


def broadcast_axes(layout: Layout) -> tuple[int, ...]:
    return tuple([n for n, size in enumerate(layout.shape) if size > 1 and not layout.strides[n]])


# For operations that are constant between their jumps, or whose results are integers.
CONSTANT = Rule(lambda backward: (), depends_on=lambda step, number: False)
