"""Samples from a given population, and permutations of it."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from cuelist._array.matrix import Matrix
from cuelist._functions.cumulative import cumsum
from cuelist._functions.elementwise import log
from cuelist._functions.select import searchsorted, take
from cuelist._functions.sorting import topk
from cuelist._random.parameters import Check, as_parameter, draw_shape
from cuelist._random.source import Source
from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError
from cuelist.engine.layout import Shape
from cuelist.ops.checks import (
    check_axis,
    check_writable,
    flag,
    integer,
)
from cuelist.ops.random import record


class Sampling(Source):
    """The generator's methods for choices and permutations."""

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Matrix:
        """Draw a sample from the entries of a matrix, or from a range of integers.

        Parameters
        ----------
        a : int or array_like
            The population. An integer stands for ``arange(a)``. It holds numbers: to choose among
            strings or other objects, draw their indices.
        size : int or tuple of int, optional
            The shape of the sample. The default is a single entry.
        replace
            Whether an entry can be drawn more than once.
        p : array_like, optional
            The probability of each entry. None is negative, and their sum is 1. By default they
            are equal. Without ``replace``, each draw is among the entries that are left.
        axis
            The axis of ``a`` along which its entries lie.
        shuffle
            With False, a sample without replacement may come in any order. A random order costs
            nothing here, so it has one either way.

        Returns
        -------
        Matrix
            A copy of the entries, in which the axes of ``size`` stand in place of ``axis``.

        Examples
        --------
        >>> rng = cl.random.default_rng(0)
        >>> rng.choice([10, 20, 30], 4, p=[0, 1, 0]).tolist()
        [20, 20, 20, 20]
        >>> sorted(rng.choice(3, 3, replace=False).tolist())
        [0, 1, 2]
        """
        population, length, axis = self._population(a, axis)
        shape, replace = draw_shape(size), flag(replace, "replace")
        flag(shuffle, "shuffle")
        count = prod(shape)
        if count > length and not (replace and length):
            advice = " without replacement" * bool(length)
            raise ArgumentError(f"choice cannot draw {count} of {length} entries{advice}.")
        if p is not None:
            indices = self._weighted_indices(as_parameter(p, "p"), length, shape, replace)
        elif replace:
            indices = Matrix(
                record.draw_integers(self._stream, 0, length or 1, shape, dtypes.int64)
            )
        else:
            indices = Matrix(record.draw_distinct(self._stream, length, count)).reshape(shape)
        return self._result(indices if population is None else take(population, indices, axis))

    def permutation(self, x: Any, axis: int = 0) -> Matrix:
        """Return a copy of a matrix, or a range of integers, in a random order.

        Parameters
        ----------
        x : int or array_like
            What to reorder. An integer stands for ``arange(x)``.
        axis
            The axis along which whole slices change places.

        Returns
        -------
        Matrix
            A new matrix.

        Examples
        --------
        >>> sorted(cl.random.default_rng(0).permutation(4).tolist())
        [0, 1, 2, 3]
        """
        population, length, axis = self._population(x, axis)
        order = Matrix(record.draw_distinct(self._stream, length, length))
        return self._result(order if population is None else take(population, order, axis))

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """Put the slices of a matrix in a random order, in place.

        Parameters
        ----------
        x : Matrix, numpy.ndarray or list
            What to reorder. Shuffling an array or a list waits for the device, and so cannot be
            captured.
        axis
            The axis along which whole slices change places. For a list it must be 0.

        Examples
        --------
        >>> x = cl.arange(4)
        >>> cl.random.default_rng(0).shuffle(x)
        >>> sorted(x.tolist())
        [0, 1, 2, 3]
        """
        if isinstance(x, Matrix):
            check_writable(x._view)
            x[...] = self.permutation(x, check_axis(axis, x.ndim))
        elif isinstance(x, np.ndarray):
            axis = check_axis(axis, x.ndim)
            x[...] = x.take(self.permutation(x.shape[axis]).numpy(), axis)
        elif isinstance(x, list):
            x[:] = [x[index] for index in self.permutation(len(x), axis).tolist()]
        else:
            raise DTypeError(
                f"shuffle changes a matrix, an array or a list in place; got {type(x).__name__}. "
                "Use permutation for a copy."
            )

    def _population(self, given: Any, axis: int) -> tuple[Matrix | None, int, int]:
        """Return the entries, or None for a range, and then their number and their axis."""
        if np.ndim(given) if not hasattr(given, "ndim") else given.ndim:
            entries = self._on_device(given)
            axis = check_axis(axis, entries.ndim)
            return entries, entries.shape[axis], axis
        length = integer(given, "A population that is one number", 0)
        if length > 2**63 - 1:
            raise ArgumentError(f"A population has fewer than 2**63 entries; got {length}.")
        return None, length, check_axis(axis, 1)

    def _weighted_indices(self, p: Any, length: int, shape: Shape, replace: bool) -> Matrix:
        if p.shape != (length,):
            raise ShapeError(f"p has one value for each of {length} entries; got shape {p.shape}.")
        # As in NumPy, the sum may be off by the root of the precision of the type.
        bits = dtypes.TYPES[
            p.dtype if p.dtype in dtypes.FLOATS else dtypes.float64
        ].significand_bits
        p, count = p.astype(dtypes.float64), prod(shape)
        is_valid = (p >= 0).all() & (abs(p.sum() - 1) <= 2 ** ((1 - bits) / 2))
        message = "choice needs p to be 0 or more, and to add up to 1."
        if not replace:
            is_valid = is_valid & ((p > 0).sum() >= count)
            message += " Without replacement, it needs a p above 0 for each entry that it draws."
        check, p = Check(~is_valid, message), self._on_device(p)
        if not replace:
            # Let each entry arrive after an exponential time, at the rate p, and take the first.
            promptness = log(p) - log(self._exponentials((length,), dtypes.float64))
            return check.guard(topk(promptness, count).indices.reshape(shape))
        # Integers add up exactly, so the bounds never fall, and a p of 0 is never drawn.
        totals = cumsum((p * 2.0**62).astype(dtypes.int64)).astype(dtypes.float64)
        uniform = self._floats("rand", shape, dtypes.float64)
        return check.guard(searchsorted(totals / totals[-1], uniform, "right"))
