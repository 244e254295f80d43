"""The kinds of construct: work that a transform sees as a whole, and not step by step.

A *closed* construct hides its steps, and touches nothing but its operands and its new results.

An *open* one runs the user's Python, whose steps must really be recorded as it goes, since it may
branch on their values. A transform passes it on with a function that first enters that transform
again. So by the time the user's code runs, the whole stack is back, and sees each of its steps.
"""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias

from attrs import evolve, frozen

from cuelist.engine.ir.operation import Operation
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.engine.runtime.transforms import Construct, Transform

OnViews: TypeAlias = Callable[[Sequence[View]], list[View]]


class ClosedConstruct(Construct[View]):
    """By default it reads all its operands, and writes none."""

    def reads(self, number: int) -> bool:
        return True

    def writes(self, number: int) -> bool:
        return False


@frozen(eq=False)
class Opaque(ClosedConstruct):
    """Gives the results of `operation`, but by way of `function`, whose work no transform sees.

    A call of cuSOLVER is one, since it is not a step. So is a determinant, whose own derivative is
    better than that of its parts. The function must hold no matrix.
    """

    operation: Operation
    function: OnViews

    def run(self, operands: Sequence[View]) -> list[View]:
        return self.function(operands)


def record_opaque(operation: Operation, function: OnViews, *operands: View) -> list[View]:
    return operands[0].runtime.record_construct(Opaque(operation, function), operands)


@frozen(eq=False)
class OpenConstruct(Construct[View]):
    """Its function may also read and write matrices that are not among its operands."""

    function: OnViews

    def run(self, operands: Sequence[View]) -> list[View]:
        return self.function(operands)

    def pass_on(
        self, runtime: Runtime, operands: Sequence[View], *transforms: Transform[View]
    ) -> list[View]:
        """Record it for the transforms below, so that these ones see its steps too."""

        def entered(views: Sequence[View]) -> list[View]:
            with runtime.transformed(*transforms):
                return self.function(views)

        return runtime.record_construct(evolve(self, function=entered), operands)


@frozen(eq=False)
class Checkpoint(OpenConstruct):
    """Steps whose values a gradient computes again. It has no operands and no results."""


class UsersRule(Protocol):
    """The backward half of a `custom_vjp`. `output_count` is known once the forward half ran."""

    name: str
    output_count: int

    def pull_back(
        self, residuals: Sequence[View], cotangents: Sequence[View | None]
    ) -> Sequence[View | None]:
        """Return a cotangent for each operand, given one for each output. None stands for zero."""


@frozen(eq=False)
class CustomGradient(OpenConstruct):
    """A function with a rule of the user's. Its results are new outputs, and then the residuals."""

    rule: UsersRule
