"""Dropout, as an element-wise function of a seed and of each element's position.

The mask is then computed inside whichever kernel uses it, and the backward pass computes it again
from the seed. It has the distribution of eager PyTorch's mask, but other values.
"""

from math import prod
from typing import Any

import torch

import cuelist as cl
from cuelist._torch.seeds import draw_seeds, split_mix
from cuelist._torch.table import DECOMPOSITIONS, operator
from cuelist._torch.values import Expected
from cuelist.ops.elementwise.record import apply

aten = torch.ops.aten

# An element of the mask is False with probability `p`.
_library = torch.library.Library("cuelist", "FRAGMENT")
_library.define("dropout_mask(Tensor seed, SymInt[] size, float p) -> Tensor")


def _least_kept(p: float) -> int:
    """Returns the int64 below which random bits lie with probability `p`, which is less than 1."""
    return int(p * 2**64) - 2**63


def _mask_in_pytorch(seed: Any, size: list[int], p: float) -> Any:
    """A mask must be the same wherever it is computed, even in a part that stays in PyTorch."""
    positions = torch.arange(prod(size), device=seed.device).view(size)
    return split_mix(seed, positions) >= _least_kept(p)


def _fake_mask(seed: Any, size: list[Any], p: float) -> Any:
    return seed.new_empty(size, dtype=torch.bool)


_library.impl("dropout_mask", _mask_in_pytorch, "CompositeExplicitAutograd")
torch.library.register_fake("cuelist::dropout_mask", _fake_mask, lib=_library)

dropout_mask = torch.ops.cuelist.dropout_mask.default


@operator("cuelist.dropout_mask")
def _mask(out: Expected, seed: cl.Matrix, size: Any, p: float) -> Any:
    return cl.Matrix(apply("split_mix", seed._view, out.positions()._view)) >= _least_kept(p)


def _new_mask(like: Any, p: float) -> Any:
    if not 0 <= p <= 1:
        raise RuntimeError(f"A probability must be from 0 to 1; got {p}.")
    if p in (0, 1):
        return torch.full_like(like, p == 0, dtype=torch.bool)
    return dropout_mask(draw_seeds(1, like.device)[0], like.shape, p)


def _dropout(x: Any, p: float, train: bool | None) -> Any:
    if train is False:
        return x.clone(), _new_mask(x, 0)
    if not (x.is_floating_point() or x.is_complex()):
        return NotImplemented  # PyTorch runs it, and raises its own error
    mask = _new_mask(x, p)
    return _apply_mask(x, mask, 0.0 if p == 1 else 1 / (1 - p)), mask


def _apply_mask(x: Any, mask: Any, scale: float) -> Any:
    """As in eager, a NaN or an infinity that is dropped gives NaN.

    The scale comes last, so that it is not rounded to the precision of 16-bit floats.
    """
    return x * mask * scale


def _bernoulli(like: Any, p: float = 0.5, *, generator: Any = None) -> Any:
    """Dropout in place, of whole channels, and alpha dropout all draw their masks with this."""
    if generator is not None or not 0 <= p <= 1:
        return NotImplemented
    return aten.copy.default(like, _new_mask(like, 1 - p))


DECOMPOSITIONS[aten.native_dropout.default] = _dropout
DECOMPOSITIONS[aten.native_dropout_backward.default] = _apply_mask
DECOMPOSITIONS[aten.bernoulli.p] = _bernoulli
