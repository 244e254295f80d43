"""The layers of each library under the same names, so that a model is written once."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.nn import functional

import cuelist as cl


class Library(NamedTuple):
    share: Callable[..., Any]
    linear: Callable[..., Any]
    rms_norm: Callable[..., Any]
    layer_norm: Callable[..., Any]
    silu: Callable[..., Any]
    gelu: Callable[..., Any]
    attention: Callable[..., Any]
    permute: Callable[..., Any]
    swap_halves: Callable[..., Any]


def _torch_attention(q: Any, k: Any, v: Any, causal: bool = False, length: Any = None) -> Any:
    """A graph cannot read a length on the device, so the cache is cut to a fixed one."""
    k, v = k[:, :, :length], v[:, :, :length]
    is_grouped = q.shape[1] != k.shape[1]
    return functional.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=is_grouped)


TORCH = Library(
    share=lambda tensor: tensor,
    linear=functional.linear,
    rms_norm=lambda x, weight: functional.rms_norm(x, weight.shape, weight, 1e-5),
    layer_norm=lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
    silu=functional.silu,
    gelu=partial(functional.gelu, approximate="tanh"),
    attention=_torch_attention,
    permute=torch.permute,
    swap_halves=lambda x: x.flip(-2),
)
CUELIST = Library(
    share=cl.from_dlpack,
    linear=cl.linear,
    rms_norm=cl.rms_norm,
    layer_norm=cl.layer_norm,
    silu=cl.silu,
    gelu=cl.gelu,
    attention=cl.attention,
    permute=cl.Matrix.transpose,
    swap_halves=lambda x: x[..., ::-1, :],
)
