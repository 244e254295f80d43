"""A program that is written once, over a namespace `xp`, and the inputs that it is timed on."""

from collections.abc import Callable
from typing import Any, NamedTuple

import cuelist as cl


class Input(NamedTuple):
    """`make` takes the shape, and draws on the current engine."""

    shape: tuple[int, ...]
    make: Callable[[tuple[int, ...]], cl.Matrix]
    dtype: Any = cl.float32


class Case(NamedTuple):
    name: str
    program: Callable[..., Any]
    inputs: tuple[Input, ...]
    has_jax_peer: bool = True


def normal(*shape: int, mean: float = 0.0, spread: float = 1.0) -> Input:
    return Input(shape, lambda shape: cl.randn(shape) * spread + mean)


def uniform(*shape: int, low: float = 0.0) -> Input:
    return Input(shape, lambda shape: cl.rand(shape) + low)


def constant(*shape: int, value: float) -> Input:
    return Input(shape, lambda shape: cl.full(shape, value))


def integers(*shape: int, below: int) -> Input:
    return Input(shape, lambda shape: cl.randint(0, below, shape), cl.int64)


def counting(count: int) -> Input:
    return Input((count,), lambda shape: cl.arange(shape[0]), cl.int64)


class Namespace:
    """A library, with what the three spell differently. `updated` is JAX's `x.at[index].set`."""

    def __init__(self, library: Any, **special: Callable[..., Any]) -> None:
        self._library = library
        vars(self).update(special)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._library, name)

    def updated(self, x: Any, index: Any, value: Any) -> Any:
        x[index] = value
        return x

    def copy(self, x: Any) -> Any:
        return x.copy()

    def astype(self, x: Any, dtype: Any) -> Any:
        return x.astype(dtype)


CUELIST = Namespace(cl)


def torch_namespace() -> Namespace:
    import torch

    return Namespace(
        torch,
        max=torch.amax,
        min=torch.amin,
        copy=lambda x: x.clone(memory_format=torch.contiguous_format),
        astype=lambda x, dtype: x.to(dtype),
    )


def jax_namespace() -> Namespace:
    import jax

    return Namespace(jax.numpy, sigmoid=jax.nn.sigmoid, updated=lambda x, i, v: x.at[i].set(v))
