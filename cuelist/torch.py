"""Tools for PyTorch models that run on cuelist. It needs the extra ``torch``.

``torch.compile(model, backend="cuelist")`` works without importing this module.
"""

from collections.abc import Callable
from typing import Any

try:
    import torch  # noqa: F401
except ImportError as error:
    raise ImportError('cuelist.torch needs PyTorch: pip install "cuelist[torch]".') from error

from cuelist._torch.explain.report import report

__all__ = ["explain"]


def explain(model: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str:
    """Run a model once on cuelist, and report what runs there and what stays in PyTorch.

    If the result needs a gradient, the backward pass runs too, and is reported separately. It
    starts at the result's ``loss`` if there is one, and otherwise at all of its tensors.

    Parameters
    ----------
    model : callable
        A module or a function of tensors. If it is already compiled, its ``precision`` and
        ``dynamic`` are used. ``fallback=False`` and ``fullgraph=True`` raise no error here, since
        the report lists all that they would refuse.
    *args, **kwargs
        The arguments to call it with.

    Returns
    -------
    str
        The kernels that cuelist launches, and the operators that stay in PyTorch, each with its
        count. For the latter it also gives the reason, or the line if the operator ran outside
        any graph. A graph counts as often as it ran, and views do not count. The report ends with
        Dynamo's graph breaks, each with its line and reason.

    Notes
    -----
    The call is undone afterwards, even if it raises. That covers tensors and their gradients, the
    attributes and items of the model and its arguments (such as a cache), the random states of
    PyTorch, NumPy and Python, and what Dynamo has compiled. It does not cover rebinding a global
    or enclosing variable, the first initialisation of a lazy module, or writes to memory that
    bypass PyTorch's operators. No other thread may compile or use the model meanwhile.

    Examples
    --------
    >>> import torch
    >>> report = cl.torch.explain(lambda x: torch.relu(x * 2 + 1), torch.ones(8))
    >>> print(report)
    Graphs: 1. Plans: 1. Launches in cuelist: 1.
    ...
    Operators that stay in PyTorch: 0.
    """
    return report(model, args, kwargs)
