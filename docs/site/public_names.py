"""Finds everything public in cuelist, for the site's reference and for the tests of docstrings.

A module is public if it is a file in cuelist/ or cuelist/lib/ whose name has no leading underscore.
Its public names are its `__all__`. The members of a class are its methods and properties that have
no leading underscore, and its `__call__`. So nothing here needs to change when one is added.
"""

import inspect
import pkgutil
from collections.abc import Iterator
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

import cuelist
from cuelist._jit.compiled import CompiledFunction
from cuelist.engine.inspection.profile import Profile

# Users get these classes from public functions, although no public module names them.
UNLISTED_CLASSES = (CompiledFunction, Profile)
# Users get instances of these, but never call the class, so its parameters are not documented.
_NEVER_CALLED = (cuelist.Matrix, cuelist.Plan, cuelist.Event, *UNLISTED_CLASSES)


class PublicName(NamedTuple):
    """A module, class, function, method, property or constant.

    `owner` is the full name of its module or class. If the same object is documented under another
    name, as `linalg.matmul` is under `matmul`, then `alias_of` is that full name.
    """

    owner: str
    name: str
    value: Any
    alias_of: str = ""

    @property
    def full_name(self) -> str:
        return f"{self.owner}.{self.name}" if self.owner else self.name

    @property
    def is_numpys(self) -> bool:
        """Whether it is a function or a class of NumPy's own, which NumPy documents."""
        return callable(self.value) and self.value is getattr(np, self.name, None)

    @property
    def is_class(self) -> bool:
        return inspect.isclass(self.value) and not self.is_numpys

    @property
    def is_indexed(self) -> bool:
        """Whether it is an object such as `mgrid`, whose class has its help."""
        return not callable(self.value) and _is_ours(type(self.value))

    @property
    def is_constant(self) -> bool:
        """Whether it has no help of our own. The types count, although they can be called."""
        value = self.value
        if self.is_numpys or isinstance(value, np.dtype):
            return True
        is_described = callable(value) or inspect.ismodule(value) or isinstance(value, property)
        return not (is_described or self.is_indexed)


def public_names() -> list[PublicName]:
    """Everything public. This imports PyTorch and Dask, as two of the modules need them."""
    found = list(_in_modules())
    found += [PublicName(kind.__module__, kind.__name__, kind) for kind in UNLISTED_CLASSES]
    found = _with_aliases(found)
    classes = [entry for entry in found if entry.is_class and not entry.alias_of]
    return _with_aliases(found + [member for entry in classes for member in _members(entry)])


def is_called_by_users(kind: type) -> bool:
    """Whether a class has a constructor of its own that users are meant to call."""
    has_constructor = "__init__" in vars(kind)
    return has_constructor and kind not in _NEVER_CALLED and not issubclass(kind, Exception)


def _in_modules() -> Iterator[PublicName]:
    submodules = [
        import_module(f"{package.__name__}.{info.name}")
        for package in (cuelist, cuelist.lib)
        for info in pkgutil.iter_modules(package.__path__)
        if not info.ispkg and not info.name.startswith("_")
    ]
    for module in (cuelist, *submodules):
        yield PublicName("", module.__name__, module)
        names = getattr(module, "__all__", ())
        if module is cuelist.array_api:  # it repeats all of cuelist, and replaces a few functions
            names = [name for name in names if getattr(module, name) is not getattr(cuelist, name)]
        for name in sorted(names):
            if not inspect.ismodule(value := getattr(module, name)):
                yield PublicName(module.__name__, name, value)


def _members(entry: PublicName) -> Iterator[PublicName]:
    inherited = {name for base in entry.value.__mro__ if _is_ours(base) for name in vars(base)}
    for name in sorted(inherited, key=str.lower):
        if not name.startswith("_") or name == "__call__":
            value = getattr(entry.value, name, None)  # Matrix lists those that it lacks too
            if inspect.isroutine(value) or isinstance(value, property):
                yield PublicName(entry.full_name, name, value)


def _with_aliases(entries: list[PublicName]) -> list[PublicName]:
    """Each object is documented at its first entry, preferring one with the object's own name."""
    homes: dict[int, str] = {}
    for entry in sorted(entries, key=lambda x: getattr(x.value, "__name__", x.name) != x.name):
        homes.setdefault(id(entry.value), entry.full_name)
    return [
        entry
        if entry.is_constant or homes[id(entry.value)] == entry.full_name
        else entry._replace(alias_of=homes[id(entry.value)])
        for entry in entries
    ]


def _is_ours(value: Any) -> bool:
    return value.__module__.partition(".")[0] == "cuelist"
