"""The padding rule of attention. Its mask hides the padding, and hidden pairs may hold anything."""

from math import inf
from typing import Any

import cuelist as cl
from cuelist._torch.checks import distinct
from cuelist._torch.padding.axes import is_padded, is_padded_at_end
from cuelist._torch.padding.calls import NeedsTrueSizes, PaddedCall, rule


@rule("cuelist.attention cuelist.attention_backward")
def _attention(call: PaddedCall) -> Any:
    """`Factoring` sees to it that the size of a head has no padding, nor have grouped heads."""
    (batch, heads, queries, _), keys = call["q"].axes, call["k"].axes[2]
    # Causality and dropout go by each element's indices, which must then be the true ones.
    counted = (batch, heads, queries, keys) if call["dropout_p"] else (queries, keys)
    if (call["is_causal"] or call["dropout_p"]) and not all(map(is_padded_at_end, counted)):
        raise NeedsTrueSizes

    # Padded queries matter only to the gradients of the keys and values. Padded keys are already
    # hidden if they come after every true query.
    is_backward = call["gradient"] is not None
    hides_keys = not (call["is_causal"] and queries == keys)
    axes = queries if is_backward else (), keys if hides_keys else ()
    if not any(map(is_padded, axes)):
        return call.run()
    mask = call["mask"] and distinct(call["mask"].matrix)

    def record() -> cl.Matrix:
        is_true = call.masking.are_true(axes, (0, 1))
        assert is_true is not None
        if mask is None:
            return is_true
        return mask & is_true if mask.dtype == cl.bool else cl.where(is_true, mask, -inf)

    # All layers then have the same mask, and share the work that the kernels do for a mask.
    identity = None if mask is None else (mask._view.buffer, mask._view.layout)
    return call.run(mask=call.masking.once(("attention", identity, axes), record))
