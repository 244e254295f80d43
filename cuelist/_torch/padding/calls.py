"""One operator with padded operands, as its padding rule sees it, and the table of those rules.

A rule takes a `PaddedCall`, and returns what the operator's entry would. Most rules mask some
operands and then run that entry. An operator with no rule, or whose rule raises `NeedsTrueSizes`,
gets a small plan of its own for each size. So a missing rule costs time, never a wrong value.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import sympy
import torch
from attrs import evolve
from torch.fx import Node
from torch.fx.node import map_aggregate, map_arg
from torch.utils._pytree import tree_leaves

from cuelist._torch.checks import BadValueError
from cuelist._torch.lowering import conformed, expected, is_view, require_entry
from cuelist._torch.padding.axes import Axis, extent_of, is_padded, is_padded_at_end
from cuelist._torch.padding.masking import Masking, Padded
from cuelist._torch.table import entry_for, operators_named
from cuelist._torch.values import (
    SYMBOLIC,
    DeviceNumber,
    Expected,
    Expression,
    expression_of,
    is_symbolic,
)
from cuelist.engine import dtypes
from cuelist.engine.errors import Error


class NeedsTrueSizes(Exception):
    """This operator cannot run on padded operands."""


class _Within(sympy.Function):  # type: ignore[misc]
    """Equals its first argument, and raises once that has a value outside the range."""

    @classmethod
    def eval(cls, number: Expression, lowest: Expression, highest: Expression) -> Expression:
        if number.free_symbols:
            return None
        if not lowest <= number <= highest:
            raise BadValueError(f"{number} overflows the tensor's type, which ends at {highest}.")
        return number


class PaddedCall:
    """`call["dim"]` is an argument by its name in PyTorch's schema.

    A tensor is a `Padded`, and a symbolic number is a `DeviceNumber`.
    """

    def __init__(self, node: Node, value_of: Callable[[Node], Any], masking: Masking) -> None:
        self.node, self.masking, self._value_of = node, masking, value_of
        self._factoring = masking.padding.factoring
        self.out = expected(node, masking.engine, self._expected)
        self._schema = {argument.name: argument for argument in node.target._schema.arguments}
        self._positional = list(self._schema)[: len(node.args)]
        given = dict(zip(self._positional, node.args, strict=True)) | dict(node.kwargs)
        self._arguments = dict(map_arg(given, self._operand))

    @property
    def axes(self) -> tuple[Axis, ...]:
        """The axes of the operator's one result."""
        return self._factoring.axes_of(self.node.meta["val"])

    @property
    def axes_of_results(self) -> list[tuple[Axis, ...]]:
        return list(map(self._factoring.axes_of, self.node.meta["val"]))

    def __getitem__(self, name: str) -> Any:
        argument = self.symbolic(name)
        if any(isinstance(leaf, DeviceNumber) for leaf in tree_leaves(argument)):
            raise NeedsTrueSizes
        return argument

    def symbolic(self, name: str) -> Any:
        """Returns an argument that may be a `DeviceNumber`, or None if the overload lacks it."""
        if name in self._arguments or name not in self._schema:
            return self._arguments.get(name)
        return self._schema[name].default_value

    def expression(self, name: str) -> Expression:
        argument = self.symbolic(name)
        return argument.expression if isinstance(argument, DeviceNumber) else argument

    def checked_numbers(self, *names: str) -> dict[str, DeviceNumber]:
        """Returns those of these arguments that vary and may overflow the result's integer type.

        Each is replaced by a number that raises in a call where it does, as it would in eager.
        """
        if self.out.dtype not in dtypes.INTEGERS or self.out.dtype.itemsize == 8:
            return {}
        limits, checked = np.iinfo(self.out.dtype), {}
        for name in names:
            number = self.symbolic(name)
            if isinstance(number, DeviceNumber) and number.python_type is int:
                # PyTorch lets a negative number wrap around in an unsigned type.
                within = _Within(number.expression, limits.min or -limits.max, limits.max)
                checked[name] = evolve(number, load=partial(self.masking.load, within, int))
        return checked

    def dim(self, rank: int) -> int:
        """Returns the argument `dim`, counted from the first axis."""
        if not rank:
            raise NeedsTrueSizes
        return int(self["dim"]) % rank

    def run(self, /, **replacements: Any) -> Any:
        """Runs the operator's entry, with some arguments replaced."""
        if any(isinstance(x, DeviceNumber) for x in tree_leaves(self._arguments | replacements)):
            raise NeedsTrueSizes
        return self.run_with_numbers(**replacements)

    def run_with_numbers(self, /, **replacements: Any) -> Any:
        """Like `run`, for an entry that can take a `DeviceNumber` for any number."""
        arguments = dict(
            map_aggregate(
                self._arguments | replacements, lambda x: x.matrix if isinstance(x, Padded) else x
            )
        )
        positional = [arguments.pop(name) for name in self._positional]
        entry = entry_for(self.node.target)
        assert entry
        return entry(self.out, *positional, **arguments)

    def operands(self) -> Iterator[Padded]:
        return (leaf for leaf in tree_leaves(self._arguments) if isinstance(leaf, Padded))

    def _expected(self, fake: Any) -> Expected:
        masking, axes = self.masking, self._factoring.axes_of(fake)
        positions = partial(masking.positions, axes) if any(map(is_padded, axes)) else None
        return Expected(masking.padding.layout(fake), masking.engine, self.node, positions)

    def _operand(self, source: Node) -> Any:
        fake = source.meta.get("val")
        if isinstance(fake, SYMBOLIC) and is_symbolic(fake):
            self.masking.padding.symbols.resolve(fake)  # raises if it depends on data
            expression, python_type = expression_of(fake), fake.node.pytype
            load = partial(self.masking.load, expression, python_type)
            return DeviceNumber(expression, python_type, load)
        value = self._value_of(source)
        if not hasattr(value, "_view"):
            return value
        return Padded(value, self._factoring.axes_of(value if fake is None else fake))


Rule: TypeAlias = Callable[[PaddedCall], Any]
RULES: dict[Any, Rule] = {}


def rule(names: str) -> Callable[[Rule], Rule]:
    """Registers a padding rule. The names are those that `table.register` takes."""

    def decorate(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(operators_named(names), function))
        return function

    return decorate


def rule_for(overload: Any) -> Rule | None:
    found = RULES.get(overload) or RULES.get(getattr(overload, "overloadpacket", None))
    is_pointwise = torch.Tag.pointwise in getattr(overload, "tags", ())
    return found or (PaddedCall.run if is_pointwise else None)


def lower_padded(node: Node, value_of: Callable[[Node], Any], masking: Masking) -> Any:
    """Does what `lowering.lower` does, for a node with symbolic sizes or numbers."""
    require_entry(node)
    if not (apply := rule_for(node.target)):
        raise NeedsTrueSizes
    call = PaddedCall(node, value_of, masking)
    try:
        if is_view(node):
            return apply(call)
        if isinstance(call.out, Expected) and not call.out.layout.size:
            return call.out.empty()
        _require_matching_padding(call)
        return conformed(apply(call), call.out, [operand.matrix for operand in call.operands()])
    except Error:  # for example, two extents are equal in truth but have different capacities
        raise NeedsTrueSizes from None


def _require_matching_padding(call: PaddedCall) -> None:
    """Refuses axes that may be equally long but have their padding in different places.

    PyTorch may know only from a guard that `a * b` equals `c`, and keep both expressions.
    """
    axes = {axis for operand in call.operands() for axis in operand.axes if is_padded(axis)}
    evaluate = call.masking.padding.symbols.evaluate
    for axis in axes:
        for other in () if is_padded_at_end(axis) else axes - {axis}:
            if evaluate(extent_of(axis)) == evaluate(extent_of(other)):
                raise NeedsTrueSizes
