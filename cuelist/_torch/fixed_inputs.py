"""Tells apart the calls whose inputs of fixed size need different plans.

Dynamo has checked the shapes of these inputs. It has not checked their alignment, nor the strides
of the gradients that a backward pass is given. A model has hundreds of such inputs, and this runs
before each call's first launch, so the usual case has no loop in Python.
"""

from collections.abc import Hashable, Sequence
from math import gcd
from typing import Any

from torch import Tensor

from cuelist.engine.bounded_cache import BoundedCache
from cuelist.engine.layout import ALIGNMENT

MAX_KEYS = 64


class FixedInputs:
    """The inputs with these numbers, of which `given` is one call's list."""

    def __init__(self, numbers: Sequence[int], given: Sequence[Any]) -> None:
        self._tensors = [n for n in numbers if isinstance(given[n], Tensor)]
        self._others = [n for n in numbers if not isinstance(given[n], Tensor)]
        self._keys = BoundedCache[Hashable, object](MAX_KEYS)
        self._latest: tuple[Hashable, object] = None, None

    def key(self, given: Sequence[Any], precision: str) -> object:
        """Returns an object that is the same for calls which can share a plan."""
        tensors = list(map(given.__getitem__, self._tensors))
        is_aligned = gcd(ALIGNMENT, *map(Tensor.data_ptr, tensors)) == ALIGNMENT
        facts = (
            precision,
            tuple(map(Tensor.stride, tensors)),
            is_aligned or tuple([tensor.data_ptr() % ALIGNMENT for tensor in tensors]),
            tuple(map(given.__getitem__, self._others)),
        )
        if facts != self._latest[0]:
            self._latest = facts, self._keys.get(facts) or self._keys.remember(facts, object())
        return self._latest[1]
