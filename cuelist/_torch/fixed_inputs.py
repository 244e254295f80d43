"""Tells apart the calls whose inputs of fixed size need different plans.

Dynamo checks neither the alignment of these inputs, nor the strides of the gradients that a
backward pass is given. In PyTorch 2.11 it also misses a change to a parameter's `data`, such as the
one that `model.half()` makes. A model has hundreds of fixed inputs, and this runs before each
call's first launch, so the usual case has no loop in Python.
"""

from collections.abc import Hashable, Sequence
from math import gcd
from typing import Any

from torch import Tensor
from torch._C._dynamo.guards import TensorGuards  # type: ignore[attr-defined, unused-ignore]

from cuelist.engine.bounded_cache import BoundedCache
from cuelist.engine.errors import StateError
from cuelist.engine.layout import ALIGNMENT

MAX_KEYS = 64


class FixedInputs:
    """The inputs with these numbers, of which `given` is the first call's list."""

    def __init__(self, numbers: Sequence[int], given: Sequence[Any]) -> None:
        self._tensors = [n for n in numbers if isinstance(given[n], Tensor)]
        self._others = [n for n in numbers if not isinstance(given[n], Tensor)]
        self._kinds = [_kind_of(given[n]) for n in self._tensors]
        self._keys = BoundedCache[Hashable, object](MAX_KEYS)
        self._latest: tuple[Hashable, object] = None, None
        self._guards, self._strides = self._examine([given[n] for n in self._tensors])

    def key(self, given: Sequence[Any], precision: str) -> object:
        """Returns an object that is the same for calls which can share a plan."""
        tensors = list(map(given.__getitem__, self._tensors))
        if not self._guards.check(*tensors):
            self._guards, self._strides = self._examine(tensors)
        is_aligned = gcd(ALIGNMENT, *map(Tensor.data_ptr, tensors)) == ALIGNMENT
        facts = (
            precision,
            self._strides,
            is_aligned or tuple([tensor.data_ptr() % ALIGNMENT for tensor in tensors]),
            tuple(map(given.__getitem__, self._others)),
        )
        known, key = self._latest
        if facts != known:
            key = self._keys.get(facts) or self._keys.remember(facts, object())
        # Keeping the newest tuple of strides lets the next call compare it by identity.
        self._latest = facts, key
        return key

    def _examine(self, tensors: Sequence[Any]) -> tuple[Any, Hashable]:
        """Returns guards that quickly recognise tensors like these, and the tensors' strides.

        It raises if a type, shape or device differs from that of the first call.
        """
        for tensor, kind in zip(tensors, self._kinds, strict=True):
            if _kind_of(tensor) != kind:
                before, now = ("{} of shape {} on {}".format(*x) for x in (kind, _kind_of(tensor)))
                raise StateError(
                    f"A tensor of the model was {before} when it was compiled, and is now {now}. "
                    "PyTorch has not noticed. Call torch.compiler.reset() after such a change."
                )
        guards = TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None)
        return guards, tuple(map(Tensor.stride, tensors))


def _kind_of(tensor: Any) -> tuple[Any, tuple[int, ...], Any]:
    return tensor.dtype, tuple(tensor.shape), tensor.device
