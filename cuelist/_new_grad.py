"""Temporary hub of new public names."""

from cuelist._transforms.control_flow import cond, scan
from cuelist._transforms.gradients import grad, value_and_grad, vjp
from cuelist._transforms.steering import checkpoint, custom_vjp, stop_gradient

__all__ = [
    "checkpoint", "cond", "custom_vjp", "grad", "scan", "stop_gradient", "value_and_grad", "vjp",
]  # fmt: skip
