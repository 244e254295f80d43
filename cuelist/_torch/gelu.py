"""Finds GELU's approximation where a model spells it out with `tanh`, and calls `gelu` instead.

It works on Dynamo's graph, before differentiation. The backward pass then needs only GELU's input,
and both passes are short enough to be a product's epilogue. As with Inductor, the formula's
intermediate values are no longer rounded to 16 bits.

Models order and factor the formula in many ways, so it is recognised by multiplying it out.
"""

import operator
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from itertools import product
from math import isclose, pi, sqrt
from typing import Any, TypeAlias

import torch
from torch.fx import GraphModule, Node

from cuelist._torch.editing import is_call

# The coefficient of each term, by its powers of x and of the tanh.
Polynomial: TypeAlias = dict[tuple[int, int], float]

INSIDE_TANH: Polynomial = {(1, 0): sqrt(2 / pi), (3, 0): 0.044715 * sqrt(2 / pi)}
OUTSIDE_TANH: Polynomial = {(1, 0): 0.5, (1, 1): 0.5}
TOLERANCE = 1e-8  # below the rounding of float32, since some models cut the constants short
ADDS, MULTIPLIES = (operator.add, torch.add), (operator.mul, torch.mul)
POWERS = operator.pow, torch.pow
MAX_DEPTH = 6


def recognise_gelu(module: GraphModule) -> None:
    """Replace each spelled-out GELU in a graph from Dynamo."""
    tanhs = [node for node in module.graph.nodes if is_call(node, torch.tanh) and node.args]
    if sum(map(_replace_around, tanhs)):
        module.recompile()


def _gelu(x: Any, dtype: Any) -> Any:
    """Under autocast the formula's `pow` widens the result, so the type may differ from x's."""
    return torch.nn.functional.gelu(x.to(dtype), approximate="tanh")


def _replace_around(tanh: Any) -> bool:
    """Replace the GELU that this tanh is a part of, and return whether there is one."""
    for x in _operands(tanh.args[0], MAX_DEPTH):
        known: dict[Node, Polynomial] = {x: {(1, 0): 1.0}}
        if tanh.kwargs or not _is_close(_expand(tanh.args[0], known, MAX_DEPTH), INSIDE_TANH):
            continue
        known[tanh], result = {(0, 1): 1.0}, tanh
        while len(result.users) == 1:
            (result,) = result.users
            if not (polynomial := _expand(result, known, MAX_DEPTH)):
                break
            if _is_close(polynomial, OUTSIDE_TANH):
                return _replace(x, known.keys() - {x}, result)
    return False


def _replace(x: Node, formula: set[Node], result: Node) -> bool:
    dtypes = [getattr(node.meta.get("example_value"), "dtype", None) for node in (x, result)]
    if not set(dtypes) <= {torch.float32, torch.bfloat16, torch.float16}:
        return False
    # Dynamo's graph may write in place, so nothing else may run between the formula's steps.
    steps = [result]
    while steps[-1].prev in formula:
        steps.append(steps[-1].prev)
    if len(steps) < len(formula) or any(step.users.keys() - formula for step in steps[1:]):
        return False
    result.target, result.args = _gelu, (x, dtypes[1])
    for step in steps[1:]:
        result.graph.erase_node(step)
    return True


def _operands(value: Any, depth: int) -> Iterator[Node]:
    """Yield the nodes from which arithmetic makes `value`. Any of them may be GELU's input."""
    if depth and is_call(value, *ADDS, *MULTIPLIES, *POWERS):
        for operand in value.all_input_nodes:
            yield operand
            yield from _operands(operand, depth - 1)


def _expand(value: Any, known: dict[Node, Polynomial], depth: int) -> Polynomial:
    """Multiply out a value, and add its nodes to `known`. It is empty if it is no polynomial."""
    if not isinstance(value, Node):
        return {(0, 0): value} if type(value) in (int, float) else {}
    if value in known:
        return known[value]
    is_arithmetic = is_call(value, *ADDS, *MULTIPLIES, *POWERS) and len(value.args) == 2
    if not depth or not is_arithmetic or value.kwargs:
        return {}
    left, right = (_expand(operand, known, depth - 1) for operand in value.args)
    if not left or not right:
        return {}
    if value.target in ADDS:
        known[value] = {key: left.get(key, 0) + right.get(key, 0) for key in left | right}
    elif value.target in MULTIPLIES:
        known[value] = _multiply(left, right)
    elif value.args[1] in (2, 3):
        known[value] = reduce(_multiply, [left] * int(right[0, 0]))
    return known.get(value, {})


def _multiply(left: Polynomial, right: Polynomial) -> Polynomial:
    result: Polynomial = defaultdict(float)
    for a, b in product(left, right):
        result[a[0] + b[0], a[1] + b[1]] += left[a] * right[b]
    return result


def _is_close(found: Polynomial, wanted: Polynomial) -> bool:
    return found.keys() == wanted.keys() and all(
        isclose(found[key], wanted[key], rel_tol=TOLERANCE) for key in wanted
    )
