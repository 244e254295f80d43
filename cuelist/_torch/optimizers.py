"""Takes apart the operators of optimisers, of clipping and of `GradScaler`.

A `_foreach_` operator becomes its plain operator, once for each tensor of its lists. The fuser then
joins all the steps of one parameter's update into one pass over its memory.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch._inductor import inductor_prims
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes

from cuelist._torch.table import DECOMPOSITIONS
from cuelist._torch.values import widened_tensor

aten = torch.ops.aten

FOREACH = "aten::_foreach_"

# The plain operators that are not `torch.<name>` with the same arguments.
PLAIN_OPERATORS: dict[str, Callable[..., Any]] = {
    "addcdiv": lambda x, a, b, value=1: _add_scaled(torch.div, x, a, b, value),
    "addcmul": lambda x, a, b, value=1: _add_scaled(torch.mul, x, a, b, value),
    "copy": aten.copy.default,
    "maximum": torch.clamp_min,  # these two also take numbers
    "minimum": torch.clamp_max,
    "norm": lambda x, ord=2, dtype=None: torch.linalg.vector_norm(x, ord, dtype=dtype),
    "powsum": lambda x, ord=2, dtype=None: x.to(dtype or x.dtype).abs().pow(ord).sum(),
    "zero": torch.zeros_like,
}


def _for_each(plain: Callable[..., Any], *arguments: Any, **options: Any) -> list[Any]:
    """An argument that is no list goes to every call."""
    count = next(len(x) for x in arguments if isinstance(x, list | tuple))
    lists = [x if isinstance(x, list | tuple) else [x] * count for x in arguments]
    return [plain(*operands, **options) for operands in zip(*lists, strict=True)]


def _with_vector_of_values(plain: Callable[..., Any], *arguments: Any) -> list[Any]:
    """The last argument is a vector, with one number for each call."""
    return _for_each(plain, *arguments[:-1], arguments[-1].unbind())


def _add_scaled(combine: Callable[..., Any], x: Any, a: Any, b: Any, value: Any) -> Any:
    """Returns `x + value * combine(a, b)`. Unlike in `torch.addcmul`, `value` may be a tensor."""
    if combine is torch.div and not (a.is_floating_point() or b.is_floating_point()):
        return torch.addcdiv(x, a, b, value=value)
    term = combine(widened_tensor(a), widened_tensor(b))
    is_unscaled = isinstance(value, int | float) and value == 1
    return (widened_tensor(x) + (term if is_unscaled else term * value)).to(_result_type(x, a, b))


def _multiply_add(a: Any, b: Any, c: Any) -> Any:
    """Dynamo writes `add_`, `addcmul_` and `addcdiv_` with this, where they have a factor."""
    return (widened_tensor(a) * widened_tensor(b) + widened_tensor(c)).to(_result_type(a, b, c))


def _with_varying_alpha(combine: Callable[..., Any], x: Any, y: Any, *, alpha: Any = 1) -> Any:
    """Makes a product of an `alpha` that changes between calls, such as SGD's learning rate.

    PyTorch turns a varying factor into an input, but compiles again for each value of `alpha`.
    """
    if not isinstance(alpha, torch.SymFloat) or not isinstance(y, torch.Tensor):
        return NotImplemented
    dtype = _result_type(x, y)
    return combine(widened_tensor(x), widened_tensor(y.to(dtype)) * alpha).to(dtype)


def _result_type(*operands: Any) -> Any:
    kind = ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT
    return elementwise_dtypes(*operands, type_promotion_kind=kind)[1]


def _check_and_unscale(gradients: list[Any], found_inf: Any, inverse_scale: Any) -> Any:
    for gradient in gradients:
        found_inf = torch.where((gradient.isinf() | gradient.isnan()).any(), 1.0, found_inf)
    factor = inverse_scale.reshape(())
    return [(widened_tensor(x) * factor).to(x.dtype) for x in gradients], found_inf


def _update_scale(
    scale: Any, successes: Any, found_inf: Any, growth: float, backoff: float, interval: int
) -> Any:
    """The scale shrinks after an overflow, and grows after `interval` steps without one."""
    has_overflowed, is_due = found_inf.reshape(()) != 0, successes.reshape(()) + 1 == interval
    grown, shrunk = ((scale.double() * factor).to(scale.dtype) for factor in (growth, backoff))
    if_finite = torch.where(is_due & ~grown.isinf(), grown, scale)
    return (
        torch.where(has_overflowed, shrunk, if_finite),
        torch.where(has_overflowed | is_due, 0, successes + 1),
    )


def _foreach_decompositions() -> dict[Any, Callable[..., Any]]:
    """Those that work in place need none, since PyTorch has replaced them by then."""
    rules: dict[Any, Callable[..., Any]] = {}
    for full_name in torch._C._dispatch_get_all_op_names():
        if full_name.startswith(FOREACH):
            name, _, variant = full_name.removeprefix(FOREACH).partition(".")
            overload = getattr(getattr(aten, f"_foreach_{name}"), variant or "default")
            plain = PLAIN_OPERATORS.get(name) or getattr(torch, name, None)
            if plain and not overload._schema.is_mutable:
                has_vector = name in ("addcdiv", "addcmul") and variant == "Tensor"
                rules[overload] = partial(
                    _with_vector_of_values if has_vector else _for_each, plain
                )
    return rules


DECOMPOSITIONS.update(_foreach_decompositions())
DECOMPOSITIONS[aten.add.Tensor] = partial(_with_varying_alpha, torch.add)
DECOMPOSITIONS[aten.sub.Tensor] = partial(_with_varying_alpha, torch.sub)
DECOMPOSITIONS[inductor_prims.fma] = _multiply_add
DECOMPOSITIONS[aten._amp_foreach_non_finite_check_and_unscale.default] = _check_and_unscale
DECOMPOSITIONS[aten._amp_update_scale.default] = _update_scale
