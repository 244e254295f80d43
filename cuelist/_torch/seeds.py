"""Draws the seeds of dropout from the generator of PyTorch, so it follows `torch.manual_seed`."""

from typing import Any

import torch

_library = torch.library.Library("cuelist", "FRAGMENT")
_library.define(
    "draw_seeds(int count, Device device) -> Tensor", tags=(torch.Tag.nondeterministic_seeded,)
)


def _draw_seeds(count: int, device: Any) -> Any:
    return torch.randint(-(2**63), 2**63 - 1, (count,), dtype=torch.int64, device=device)


_library.impl("draw_seeds", _draw_seeds, "CompositeExplicitAutograd")
torch.library.register_fake("cuelist::draw_seeds", _draw_seeds, lib=_library)

draw_seeds = torch.ops.cuelist.draw_seeds.default
