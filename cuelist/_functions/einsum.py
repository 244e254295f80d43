"""Einstein summation, as a chain of matrix products."""

import re
from collections import Counter
from functools import lru_cache
from itertools import combinations
from math import prod
from typing import Any, NamedTuple

from cuelist._array.coercion import widened
from cuelist._array.matrix import Matrix
from cuelist._functions.products import matmul
from cuelist._functions.views import diagonal
from cuelist._functions.working_types import in_working_type
from cuelist.engine.engine import check_precision
from cuelist.engine.errors import ArgumentError, ShapeError
from cuelist.engine.layout import Shape
from cuelist.ops.checks import check_choice

TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")
UNNAMED = "76543210"  # the labels of the axes that an ellipsis stands for, the last at the end


class Term(NamedTuple):
    """A matrix with one label for each axis, and no axis of size 1."""

    labels: str
    matrix: Matrix

    def grouped(self, *groups: str) -> Matrix:
        """With each group of labels as one axis."""
        sizes = dict(zip(self.labels, self.matrix.shape, strict=True))
        ordered = self.matrix.transpose([self.labels.index(label) for label in "".join(groups)])
        return ordered.reshape([prod(sizes[label] for label in group) for group in groups])

    def keeping(self, needed: str) -> "Term":
        """Summed over the other labels."""
        axes = [axis for axis, label in enumerate(self.labels) if label not in needed]
        if not axes:
            return self
        summed = self.matrix.sum(axes).astype(self.matrix.dtype, copy=False)
        return Term(_among(self.labels, needed), summed)


def einsum(
    subscripts: str, /, *operands: Any, optimize: Any = True, precision: str | None = None
) -> Matrix:
    """NumPy's `einsum`. It multiplies the pair with the smallest result first, whatever order
    `optimize` suggests. The result is a view if there is one operand and nothing is summed.
    """
    if not isinstance(subscripts, str) or not operands:
        raise ArgumentError(
            f"einsum takes subscripts as text, then operands; got {subscripts!r:.60}."
        )
    _check_options(optimize, precision)
    matrices, dtype = in_working_type(*operands, rounds_once=True)
    inputs, output, sizes = _parse(subscripts, tuple([matrix.shape for matrix in matrices]))
    terms = list(map(_simplified, inputs, matrices))
    if not _rounds_once([term.labels for term in terms], output):
        terms = [Term(term.labels, widened(term.matrix)) for term in terms]

    def needed_after(*used: int) -> str:
        return output + "".join(term.labels for n, term in enumerate(terms) if n not in used)

    def result_size(pair: tuple[int, int]) -> int:
        labels = {*terms[pair[0]].labels, *terms[pair[1]].labels} & set(needed_after(*pair))
        return prod(sizes[label] for label in labels)

    while len(terms) > 1:
        left, right = min(combinations(range(len(terms)), 2), key=result_size)
        needed = needed_after(left, right)
        terms[left] = _contract(terms[left], terms.pop(right), needed, sizes, precision)
    result = terms[0].keeping(output)
    ordered = result.grouped(*_among(output, result.labels))
    shaped = ordered.astype(dtype, copy=False).reshape([sizes[label] for label in output])
    if not output:
        return shaped[()]  # NumPy gives a scalar
    # A sum over axes of size 1 has computed nothing, but NumPy's result is a new array.
    is_summed = len(sizes) > len(output)
    return (
        shaped.copy() if is_summed and shaped._view.buffer is matrices[0]._view.buffer else shaped
    )


def _check_options(optimize: Any, precision: str | None) -> None:
    is_path = isinstance(optimize, list | tuple) and optimize and isinstance(optimize[0], str)
    if not is_path and optimize is not None and not isinstance(optimize, bool):
        check_choice(optimize, "optimize, if not a bool or a path,", "greedy", "optimal")
    if precision is not None:
        check_precision(precision)


def _rounds_once(inputs: list[str], output: str) -> bool:
    """Whether the work is one sum or one product, so that no step reads a rounded result."""
    return len(inputs) == 1 or (len(inputs) == 2 and set(inputs[0]) ^ set(inputs[1]) <= set(output))


@lru_cache(maxsize=256)
def _parse(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[list[str], str, dict[str, int]]:
    given, arrow, output = subscripts.replace(" ", "").partition("->")
    terms, inputs, sizes = given.split(","), [], dict[str, int]()
    if len(terms) != len(shapes) or not all(map(TERM.fullmatch, [*terms, output])):
        raise ArgumentError(
            f"The subscripts {subscripts!r} do not describe {len(shapes)} operands."
        )
    for term, shape in zip(terms, shapes, strict=True):
        spare = len(shape) - len(term.replace("...", ""))
        inputs.append(labels := term.replace("...", UNNAMED[len(UNNAMED) - spare :]))
        if len(labels) != len(shape):
            raise ShapeError(f"The subscripts {term!r} do not match the shape {shape}.")
        for label, size in zip(labels, shape, strict=True):
            known, is_diagonal = sizes.setdefault(label, size), labels.count(label) > 1
            if (size != known and 1 not in (size, known)) or (
                is_diagonal and size != shape[labels.index(label)]
            ):
                raise ShapeError(f"In {subscripts!r}, an axis has the sizes {known} and {size}.")
            sizes[label] = size if known == 1 else known
    if not arrow:
        counts = Counter(given)
        output = "..." + "".join(sorted(c for c in counts if c.isalpha() and counts[c] == 1))
    unnamed = _among(UNNAMED, "".join(sizes))
    output = output.replace("...", unnamed)
    if len(set(output)) < len(output) or not set(unnamed) <= set(output) <= sizes.keys():
        raise ArgumentError(
            f"The output of the subscripts {subscripts!r} does not fit their inputs."
        )
    return inputs, output, sizes


def _simplified(labels: str, matrix: Matrix) -> Term:
    if 1 in matrix.shape:
        labels = "".join(label for label, n in zip(labels, matrix.shape, strict=True) if n != 1)
        matrix = matrix.reshape([n for n in matrix.shape if n != 1])
    while repeated := next((label for label in labels if labels.count(label) > 1), ""):
        matrix = diagonal(
            matrix, 0, first := labels.index(repeated), labels.index(repeated, first + 1)
        )
        labels = labels.replace(repeated, "", 2) + repeated
    return Term(labels, matrix)


def _contract(a: Term, b: Term, needed: str, sizes: dict[str, int], precision: str | None) -> Term:
    a, b = a.keeping(needed + b.labels), b.keeping(needed + a.labels)
    shared = _among(a.labels, b.labels)
    batch, summed = _among(shared, needed), _without(shared, needed)
    rows, columns = _without(a.labels, shared), _without(b.labels, shared)
    x, y = a.grouped(batch, rows, summed), b.grouped(batch, summed, columns)
    result, labels = matmul(x, y, precision=precision) if summed else x * y, batch + rows + columns
    return Term(labels, result.reshape([sizes[label] for label in labels]))


def _among(labels: str, others: str) -> str:
    return "".join(label for label in labels if label in others)


def _without(labels: str, others: str) -> str:
    return "".join(label for label in labels if label not in others)
