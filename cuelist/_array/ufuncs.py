"""What the functions of NumPy and of PyTorch do when they meet a matrix."""

from typing import Any, NoReturn

import numpy as np

from cuelist._array.operands import Wrapper, to_host
from cuelist.engine.errors import ArgumentError, DTypeError

# For the ufunc behind each operator, the method that records it if the matrix is on the right.
_REFLECTED = {
    "add": "__radd__",
    "subtract": "__rsub__",
    "multiply": "__rmul__",
    "divide": "__rtruediv__",
    "floor_divide": "__rfloordiv__",
    "remainder": "__rmod__",
    "divmod": "__rdivmod__",
    "power": "__rpow__",
    "matmul": "__rmatmul__",
    "bitwise_and": "__rand__",
    "bitwise_or": "__ror__",
    "bitwise_xor": "__rxor__",
    "left_shift": "__rlshift__",
    "right_shift": "__rrshift__",
    "less": "__gt__",
    "less_equal": "__ge__",
    "greater": "__lt__",
    "greater_equal": "__le__",
    "equal": "__eq__",
    "not_equal": "__ne__",
}

# NumPy would hand these to the matrix's method of the same name, and so return a matrix where
# programs expect an array. They get a copy on the host instead.
_ON_HOST = {
    *(np.argsort, np.around, np.clip, np.cumprod, np.cumsum, np.nonzero, np.prod, np.repeat),
    *(np.round, np.searchsorted, np.squeeze, np.std, np.swapaxes, np.take, np.var),
    *(np.argpartition, np.choose, np.compress),
}


def run_function(function: Any, types: Any, arguments: Any, options: dict[str, Any]) -> Any:
    """Runs a NumPy function by NumPy's own code, as for any object that converts to an array."""
    if not all(issubclass(kind, Wrapper | np.ndarray) for kind in types):
        return NotImplemented
    if function in _ON_HOST:
        place = int(function is np.compress)  # of the parameter `a`
        if place < len(arguments):
            arguments = (*arguments[:place], _on_host(arguments[place]), *arguments[place + 1 :])
        else:
            options = options | {"a": _on_host(options["a"])}
    return np.empty(0).__array_function__(function, (np.ndarray,), arguments, options)


def run_ufunc(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Runs a ufunc that has met a matrix.

    An operator such as `array + matrix` is recorded. Anything else, such as `array += matrix` or
    `np.exp(matrix)`, is done by NumPy on copies on the host.
    """
    name = ufunc.__name__
    written = inputs[:1] if method == "at" else options.get("out", ())
    if any(isinstance(target, Wrapper) for target in written):
        raise DTypeError(f"np.{name} cannot write to a cl.Matrix. Use cuelist's own function.")
    is_operator = method == "__call__" and not options and name in _REFLECTED
    if is_operator and isinstance(inputs[1], Wrapper):
        return getattr(inputs[1], _REFLECTED[name])(inputs[0])
    host_options = {key: _on_host(value) for key, value in options.items()}
    return getattr(ufunc, method)(*map(_on_host, inputs), **host_options)


def refuse_torch_function(name: str) -> NoReturn:
    """Raises the error for a PyTorch function that was passed a matrix.

    After a TypeError, Python goes on from `tensor + matrix` to our reflected operator, as it
    should. But `tensor += matrix` would then rebind the name and leave the tensor unchanged, so
    in-place functions get an error that is not a TypeError.
    """
    is_in_place = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
    kind = ArgumentError if is_in_place else DTypeError
    raise kind(f"PyTorch's {name} cannot take a cl.Matrix. Pass torch.from_dlpack(matrix).")


def _on_host(value: Any) -> Any:
    return to_host(value._view) if isinstance(value, Wrapper) else value
