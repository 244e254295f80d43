"""Einstein summation, as a chain of matrix products.

The subscripts give each axis a label. Axes of size 1 are dropped, and a label that repeats within
an operand becomes a diagonal view. Then operands are multiplied in pairs until one is left. For a
pair, the labels fall into four groups, and each group is reshaped into one axis of a batched
product. In ``"bhid,bhjd->bhij"`` the batch is ``bh``, the rows are ``i``, the columns are ``j``,
and ``d`` is summed.
"""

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
from cuelist.engine.limits import MAX_RANK
from cuelist.ops.checks import check_choice

OPERAND_SUBSCRIPTS = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")
# Labels for the axes that an ellipsis stands for. They are taken from the end of this string, so
# that the axes of different operands line up from the right, as in broadcasting.
# These are Cyrillic letters, which subscripts cannot hold.
UNNAMED = "".join(chr(0x430 + number) for number in range(MAX_RANK))


class LabelledMatrix(NamedTuple):
    """A matrix with one label for each axis, and no axis of size 1."""

    labels: str
    matrix: Matrix

    def grouped(self, *groups: str) -> Matrix:
        """Return the matrix with one axis for each group of labels, in the order given."""
        sizes = dict(zip(self.labels, self.matrix.shape, strict=True))
        ordered = self.matrix.transpose([self.labels.index(label) for label in "".join(groups)])
        return ordered.reshape([prod(sizes[label] for label in group) for group in groups])

    def keeping(self, needed: str) -> "LabelledMatrix":
        """Sum over every axis whose label is not among ``needed``."""
        axes = [axis for axis, label in enumerate(self.labels) if label not in needed]
        if not axes:
            return self
        summed = self.matrix.sum(axes).astype(self.matrix.dtype, copy=False)
        return LabelledMatrix(_among(self.labels, needed), summed)


def einsum(
    subscripts: str, /, *operands: Any, optimize: Any = True, precision: str | None = None
) -> Matrix:
    """Multiply operands and sum over axes, as a string of subscripts describes.

    Parameters
    ----------
    subscripts
        A letter for each axis of each operand, with commas between the operands, as in
        ``"ij,jk->ik"``. The letters after ``->`` are the axes of the result, and all others are
        summed over. Without ``->``, the result has the letters that occur once, in alphabetical
        order. A letter that repeats within an operand takes a diagonal, and ``...`` stands for
        any further axes. Axes of size 1 broadcast.
    *operands : array_like
        One matrix for each group of letters.
    optimize : bool, str or list
        Any of NumPy's values: a bool, ``"greedy"``, ``"optimal"`` or a path. It does not change
        the order of the work: the pair with the smallest result is always multiplied first.
    precision : {"fp32", "fast", "bf16"}, optional
        How accurately float32 operands are multiplied. The default is the engine's setting.

    Returns
    -------
    Matrix
        The result, in the type of arithmetic on the operands. It is a view if there is one
        operand and nothing is summed.

    Notes
    -----
    NumPy's other form of the call, with lists of axis numbers between the operands, is refused.

    Examples
    --------
    >>> x = cl.asarray([[1, 2], [3, 4]])
    >>> cl.einsum("ij,jk->ik", x, x).tolist()
    [[7, 10], [15, 22]]
    >>> int(cl.einsum("ii", x))
    5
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
        terms = [LabelledMatrix(term.labels, widened(term.matrix)) for term in terms]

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
    """Return the labels of each operand, those of the result, and the size of each label."""
    given, arrow, output = subscripts.replace(" ", "").partition("->")
    terms, inputs, sizes = given.split(","), [], dict[str, int]()
    if len(terms) != len(shapes) or not all(map(OPERAND_SUBSCRIPTS.fullmatch, [*terms, output])):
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


def _simplified(labels: str, matrix: Matrix) -> LabelledMatrix:
    """Drop the axes of size 1, and take the diagonal of axes that share a label."""
    if 1 in matrix.shape:
        labels = "".join(label for label, n in zip(labels, matrix.shape, strict=True) if n != 1)
        matrix = matrix.reshape([n for n in matrix.shape if n != 1])
    while repeated := next((label for label in labels if labels.count(label) > 1), ""):
        matrix = diagonal(
            matrix, 0, first := labels.index(repeated), labels.index(repeated, first + 1)
        )
        labels = labels.replace(repeated, "", 2) + repeated
    return LabelledMatrix(labels, matrix)


def _contract(
    a: LabelledMatrix, b: LabelledMatrix, needed: str, sizes: dict[str, int], precision: str | None
) -> LabelledMatrix:
    """Multiply two operands, and sum over the labels that are not ``needed`` afterwards."""
    a, b = a.keeping(needed + b.labels), b.keeping(needed + a.labels)
    shared = _among(a.labels, b.labels)
    batch, summed = _among(shared, needed), _without(shared, needed)
    rows, columns = _without(a.labels, shared), _without(b.labels, shared)
    x, y = a.grouped(batch, rows, summed), b.grouped(batch, summed, columns)
    result, labels = matmul(x, y, precision=precision) if summed else x * y, batch + rows + columns
    return LabelledMatrix(labels, result.reshape([sizes[label] for label in labels]))


def _among(labels: str, others: str) -> str:
    return "".join(label for label in labels if label in others)


def _without(labels: str, others: str) -> str:
    return "".join(label for label in labels if label not in others)
