"""The ways of compiling that are compared, and what timing one gives."""

from typing import Any, NamedTuple

import torch

from cuelist._torch.backend import compile_graph

WAYS = "inductor", "cuelist", "inductor-tf32", "cuelist-fast"


class Timing(NamedTuple):
    seconds: float
    report: str


def settings_of(way: str, *, has_fixed_sizes: bool) -> dict[str, Any]:
    """Sets the way's precision, and returns its arguments for `torch.compile`.

    Inductor's "reduce-overhead" records a CUDA graph for each size, so it is for fixed sizes only.
    """
    torch.backends.cudnn.allow_tf32 = False
    torch.set_float32_matmul_precision("high" if "-" in way else "highest")
    if way.startswith("cuelist"):
        return {"backend": compile_graph, "mode": None}
    return {"backend": "inductor", "mode": "reduce-overhead" if has_fixed_sizes else None}
