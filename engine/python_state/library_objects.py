"""What a walk of Python state must know about the objects of Python itself and of libraries."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, repeat
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from cuelist.engine.python_state.user_code import package_of

DLPACK_HOST = 1

# The private attributes of these packages' objects have no bearing on results.
_BOOKKEEPING = {"builtins", "types", "abc", "typing", "enum", "pathlib", "logging", "unittest"}
_BOOKKEEPING |= {"concurrent", "asyncio", "tempfile", "_pytest", "cuelist", "argparse", "_thread"}
# Objects that are written in C and only hold others.
_PARTS: dict[Any, tuple[str, ...]] = {
    MethodType: ("__func__",),
    partial: ("func", "keywords"),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    slice: ("start", "stop", "step"),
    type({}.keys()): ("mapping",),
    type({}.values()): ("mapping",),
    type({}.items()): ("mapping",),
}


def parts_of(label: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yields the values that a bound method, a partial or a like object holds, each with a label.

    A bound argument is labelled with the name of its parameter, such as "self".
    """
    if type(value) is MethodType:
        yield next(_parameters(value.__func__, label)), value.__self__
    elif issubclass(type(value), partial):
        yield from zip(_parameters(value.func, label), value.args, strict=False)
        yield from value.keywords.items()
    if issubclass(type(value), np.ndarray) and hasattr(value, "mask"):  # numpy.ma is slow to import
        yield label, value.mask
    for base in type(value).__mro__:
        yield from [(label, getattr(value, part)) for part in _PARTS.get(base, ())]


def passed_by_default(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """Yields the name and the default value of each parameter that has one."""
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    yield from zip(reversed(names), reversed(function.__defaults__ or ()), strict=False)
    yield from (function.__kwdefaults__ or {}).items()


def _parameters(function: Any, otherwise: str) -> Iterator[str]:
    code = (
        getattr(function, "__code__", None)
        if type(function) in (FunctionType, MethodType)
        else None
    )
    names = code.co_varnames[type(function) is MethodType : code.co_argcount] if code else ()
    return chain(names, repeat(otherwise))


def is_bookkeeping(kind: type) -> bool:
    return package_of(kind.__module__) in _BOOKKEEPING


def hides_contents(kind: type) -> bool:
    """Whether a library's class holds values that can change, and that no attribute shows."""
    is_native = not kind.__dictoffset__ and not hasattr(kind, "__slots__")
    is_container = hasattr(kind, "__setitem__") or hasattr(kind, "put")
    is_ctypes = any(base.__module__ == "_ctypes" for base in kind.__mro__) and hasattr(
        kind, "value"
    )
    return hasattr(kind, "__array__") or (is_native and is_container) or is_ctypes


def host_address(tensor: Any) -> tuple[Any, ...]:
    """Returns where a host tensor's values lie. Assigning to PyTorch's `.data` changes that."""
    values = np.from_dlpack(tensor)
    return values.ctypes.data, values.shape, values.strides
