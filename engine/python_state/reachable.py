"""Finds the Python state that a function can reach, without calling any of its code.

It takes functions and their arguments, and gives the places that they may read or write. From
`lambda x: model.apply(x)` it goes to the global `model`, to the method `apply` of its class, and to
each attribute of `model` that `apply` names.

An attribute counts on every object that is reached, if any code that is reached names it. So the
walk repeats until it finds no new name.
"""

import io
import os
import sys
import threading
from array import array
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from operator import attrgetter, methodcaller
from types import (
    BuiltinMethodType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any
from weakref import ReferenceType

import numpy as np

from cuelist.engine.python_state.code_names import (
    APPENDED,
    WHOLE,
    Use,
    imported_modules,
    item_name,
    names_in,
)
from cuelist.engine.python_state.host_inputs import is_generator
from cuelist.engine.python_state.library_objects import (
    DLPACK_HOST,
    hides_contents,
    host_address,
    is_bookkeeping,
    parts_of,
    passed_by_default,
)
from cuelist.engine.python_state.places import (
    MISSING,
    PLAIN_TYPES,
    AttributeNames,
    Items,
    Variable,
    read_or_missing,
    write_attribute,
    write_name,
)
from cuelist.engine.python_state.user_code import is_library, is_library_class, package_of
from cuelist.engine.runtime.storage import BufferView

MAX_OBJECTS = 20_000

# Code that names one of these can read attributes, or globals, that it does not name.
_ANY_ATTRIBUTE = {"getattr", "setattr", "vars", "__dict__", "__getattribute__", "attrgetter"}
_ANY_ATTRIBUTE |= {"methodcaller", "asdict", "astuple", "getmembers", "eval", "exec"}
_ANY_GLOBAL = {"globals", "eval", "exec"}
# Special methods that count only where code names them, or could make an object of the class.
_CONSTRUCTORS = {"__new__", "__init__", "__post_init__"}
_NOT_IMPLIED = _CONSTRUCTORS | {"__eq__", "__hash__", "__repr__", "__del__", "__init_subclass__"}
_NOT_IMPLIED |= {"__getstate__", "__setstate__", "__reduce__", "__replace__", "__annotate_func__"}
_WRAPPED = {"__wrapped__", "__func__", "__self__"}


class ReachableState:
    """The Python state that can be reached from `roots`, which are pairs of a label and a value.

    `variables`, `collections`, `arrays`, `generators`, `iterators` and `views` list what was found.
    `unknown` is the label of a value that could not be looked into, or is empty. `attributes`,
    `stored`, `uses` and `updated` merge the `CodeNames` of all the code that was reached.

    With `every_attribute`, attributes are followed even if no code names them. That also turns on
    by itself when the code uses `getattr` or the like.
    """

    def __init__(self, roots: list[tuple[str, Any]], *, every_attribute: bool = False) -> None:
        self.attributes: set[str] = set()
        self.stored: set[str] = set()
        self.uses: dict[str, set[Use]] = defaultdict(set)
        self.updated: set[tuple[str, int]] = set()
        self.every_attribute = every_attribute
        self._codes: set[object] = set()
        # The package of the function that was passed is the user's, wherever it is installed.
        first = roots[0][1]
        is_function = type(first) in (FunctionType, MethodType)
        self._own = {package_of(first.__module__)} if is_function else set()
        self._own -= {"cuelist", "numpy", *sys.stdlib_module_names}
        self._libraries: dict[type, bool] = {}
        # New code may name attributes of objects that were already visited, so walk again.
        while True:
            known = len(self._codes), self.every_attribute
            self._walk(roots)
            if known == (len(self._codes), self.every_attribute):
                break

    def _walk(self, roots: list[tuple[str, Any]]) -> None:
        """Makes one breadth-first pass from the roots, with the attribute names known so far."""
        self.variables: list[Variable] = []
        self.collections: list[Items | AttributeNames] = []
        self.arrays: list[tuple[str, Any]] = []
        self.generators: list[tuple[str, Any]] = []
        self.iterators: list[tuple[str, Any]] = []
        self.views: list[BufferView] = []
        self.library_names: set[str] = set()
        self.unknown = ""
        self._seen: dict[object, object] = {}
        self._queue = deque(roots)
        while self._queue:
            label, value = self._queue.popleft()
            if type(value) in PLAIN_TYPES or value is MISSING or not self._is_new(value):
                continue
            if len(self._seen) > MAX_OBJECTS:
                self.unknown = label
                break
            self._visit(label, value)

    def _is_new(self, value: object, part: object = None) -> bool:
        if (key := (id(value), part)) in self._seen:
            return False
        self._seen[key] = value  # which keeps its id from being used again
        return True

    def _visit(self, label: str, value: Any) -> None:
        kind = type(value)
        if hasattr(kind, "_view") and isinstance(getattr(value, "_view", None), BufferView):
            self.views.append(value._view)
        elif kind is FunctionType:
            self._function(value)
        elif issubclass(kind, ModuleType):
            self._module(label, value)
        elif issubclass(kind, type):
            self._class(value, _CONSTRUCTORS)
        elif kind in (BuiltinMethodType, MethodWrapperType):
            self._name_library(value.__name__)
            if not isinstance(value.__self__, ModuleType):
                self._queue.append((label, value.__self__))
        elif is_generator(kind):
            self.generators.append((label, value))
        else:
            self._contents(label, value)
            self._instance(label, value)

    def _contents(self, label: str, value: Any) -> None:
        """Follows what an object holds other than in attributes, such as a list's items."""
        kind = type(value)
        if issubclass(kind, dict | MappingProxyType | list | deque | set):
            self.collections.append(items := Items(label, value))
            self._follow(label, items.saved[-1], items.pairs(items.saved))
            if items.is_mapping:
                self._follow(label, items.saved[0], enumerate(items.saved[0]))
        elif issubclass(kind, tuple | frozenset):
            self._follow(label, value, enumerate(value))
        elif issubclass(kind, np.ndarray | np.void | bytearray | array | memoryview):
            self.arrays.append((label, value))
            if kind is np.ndarray and value.dtype == object:
                self._follow(label, value.flat, enumerate(value.flat))
        elif kind is ContextVar:
            self._variable(label, "", partial(value.get, MISSING), None)
        elif issubclass(kind, ReferenceType):
            self._variable(label, "", value, None)
        elif kind in (attrgetter, methodcaller):
            self.every_attribute = True
        elif not issubclass(kind, np.generic | np.dtype | io.IOBase | str | bytes):
            self._hidden_contents(label, value)
        self._queue += parts_of(label, value)

    def _hidden_contents(self, label: str, value: Any) -> None:
        """Handles the tensors, iterators and containers of other libraries."""
        kind = type(value)
        if not self._is_library(kind) or package_of(kind.__module__) == "cuelist":
            return
        if hasattr(kind, "__dlpack__"):
            try:  # a tensor on the device can only be shared, and so is never copied by a trace
                if value.__dlpack_device__()[0] == DLPACK_HOST:
                    self.arrays.append((label, np.from_dlpack(value)))
                    self._variable(label, "", partial(host_address, value), None)
            except (BufferError, RuntimeError, TypeError, ValueError):
                self.unknown = label
        elif hasattr(kind, "__next__"):
            self.iterators.append((label, value))
            self.unknown = label
        elif hides_contents(kind):
            self.unknown = label

    def _follow(self, label: str, values: Iterable[Any], pairs: Iterator[tuple[Any, Any]]) -> None:
        if not PLAIN_TYPES.issuperset(map(type, values)):
            self._queue += [(label + item_name(key), value) for key, value in pairs]

    def _function(self, function: FunctionType) -> None:
        """Follows a function's closure, and for the user's code its defaults and globals too."""
        code, space, label = function.__code__, function.__globals__, function.__name__
        is_ours = not self._is_library_module(space)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if name == "__class__":  # what `super()` uses
                self._class(cell.cell_contents)
            elif self._is_new(cell, is_ours):
                read = partial(getattr, cell, "cell_contents")
                write = partial(write_attribute, cell, "cell_contents")
                self._variable(name, name, read, write, is_named=is_ours)
        if not is_ours:  # it may still wrap a function of the user's
            self._name_library(label)
            self._queue.append((label, vars(function).get("__wrapped__")))
            return
        names = names_in(code)
        if code not in self._codes:
            self._codes.add(code)
            self.attributes |= names.attributes
            self.stored |= names.stored
            self.updated |= names.updated
            for name, use in names.uses:
                self.uses[name].add(use)
            self.every_attribute |= not _ANY_ATTRIBUTE.isdisjoint(self.uses)
        self._queue += passed_by_default(function)
        for part in ("__code__", "__defaults__", "__kwdefaults__"):
            if part == "__code__" or getattr(function, part):
                self._variable(f"{label}.{part}", part, partial(getattr, function, part), None)
        self._attributes(label, function, vars(function), self._wanted(vars(function), _WRAPPED))
        is_any = not _ANY_GLOBAL.isdisjoint(names.globals)
        for name in sorted([n for n in space if n[:1] != "_"] if is_any else names.globals):
            if self._is_new(space, (name, is_any)):
                self._entry(name, None, space, name, is_named=not is_any)
        for name in imported_modules(names.modules, space.get("__package__") or ""):
            self._variable(name, "", partial(sys.modules.get, name), None)
        if "getenv" in self.uses:
            self._queue.append(("os.environ", os.environ))

    def _module(self, label: str, module: ModuleType) -> None:
        space = vars(module)
        if not self._is_library_module(space):
            self._attributes(label, module, space, self._wanted(space))
        elif package_of(module.__name__) not in ("cuelist", "sys"):
            self._name_library(module.__name__.rpartition(".")[2])
            if module is np and "random" in self.attributes:
                import_module("numpy.random")  # NumPy does so only on demand
            for name in sorted(self.attributes.intersection(space)):
                if not callable(space[name]) or type(space[name]) in (
                    MethodType,
                    BuiltinMethodType,
                ):
                    self._entry(f"{label}.{name}", module, space, name)

    def _class(self, kind: type, implied: Iterable[str] = ()) -> None:
        """Follows a class's attributes.

        `implied` names special methods to follow besides those that any operator may call.
        """
        if not self._is_new(kind, ("class", bool(implied))):
            return
        if self._is_library(kind):
            self._name_library(kind.__name__)
        for base in (*kind.__mro__, type(kind)):
            if not self._is_library(base):
                space = vars(base)
                special = {n for n in space if n.startswith("__") and callable(space[n])}
                wanted = self._wanted(space, (special - _NOT_IMPLIED).union(implied))
                if self._has_library_methods(kind):
                    # A library's base class calls methods that no code of the user's names.
                    wanted = sorted({*wanted, *[n for n in space if not n.startswith("__")]})
                self._attributes(base.__name__, base, space, wanted)

    def _instance(self, label: str, value: Any) -> None:
        kind = type(value)
        self._class(kind)
        if issubclass(kind, threading.local):  # each thread sees attributes of its own
            for name in sorted(self.attributes.union(vars(value))):
                if not hasattr(kind, name):
                    read, write = partial(getattr, value, name), partial(setattr, value, name)
                    self._variable(f"{label}.{name}", name, read, write)
            return
        if hasattr(kind, "__dlpack__") and self._is_library(kind):
            return
        # A library's methods read attributes that no code of the user's names.
        is_whole = self._has_library_methods(kind)
        is_private = self._is_library(kind) and package_of(kind.__module__) not in (
            "types",
            "argparse",
        )
        space = read_or_missing(partial(object.__getattribute__, value, "__dict__"))
        if type(space) is dict:
            if is_private and not is_whole:
                for name in sorted((self.attributes | _WRAPPED).intersection(space)):
                    self._entry(f"{label}.{name}", value, space, name)
            else:
                wanted = list(space) if is_whole else self._wanted(space, _WRAPPED)
                self._attributes(label, value, space, wanted, is_named=not is_whole)
                self.variables.append(
                    Variable(
                        label, "", partial(object.__getattribute__, value, "__dict__"), None, space
                    )
                )
        for base in kind.__mro__:
            if "__slots__" in vars(base) and (is_whole or not is_private):
                for name in list(vars(base)) if is_whole else self._wanted(vars(base)):
                    if type(slot := vars(base)[name]) is MemberDescriptorType:
                        read, write = (
                            partial(slot.__get__, value),
                            partial(write_attribute, value, name),
                        )
                        self._variable(f"{label}.{name}", name, read, write, is_named=not is_whole)

    def _wanted(self, space: Mapping[str, Any], also: Iterable[str] = ()) -> list[str]:
        """Returns the names in `space` that reached code may read, and those in `also`."""
        named = self.attributes.union(also)
        every = self.every_attribute
        return [n for n in tuple(space) if n in named or (every and not str(n).startswith("__"))]

    def _attributes(
        self, label: str, owner: object, space: Any, names: list[str], *, is_named: bool = True
    ) -> None:
        if (self.attributes or self.every_attribute or names) and self._is_new(owner, "names"):
            self.collections.append(AttributeNames(label, owner, space))
        is_named = is_named and not self.every_attribute
        for name in names:
            self._entry(f"{label}.{name}", owner, space, name, is_named=is_named)

    def _entry(
        self, label: str, owner: object, space: Any, name: str, *, is_named: bool = True
    ) -> None:
        read, write = partial(space.get, name, MISSING), partial(write_name, owner, space, name)
        self._variable(label, name, read, write, is_named=is_named)

    def _variable(
        self,
        label: str,
        name: str,
        read: Callable[[], Any],
        write: Callable[[Any], object] | None,
        *,
        is_named: bool = True,
    ) -> None:
        """Notes a variable, and queues as much of its value as the code uses.

        `is_named` says that code reaches it only by its name, so that all of its uses are known.
        """
        if (value := read_or_missing(read)) is MISSING:
            read = partial(read_or_missing, read)
        self.variables.append(Variable(label, name, read, write, value))
        uses = (is_named and self.uses.get(name)) or {WHOLE}
        if type(value) in (list, deque, set) and uses == {APPENDED}:
            return  # it is only appended to, like a log, so no recorded work can depend on it
        if type(value) is dict and all(use[0] == "item" for use in uses):
            for key in sorted([use[1] for use in uses], key=str):
                read, write = (
                    partial(value.get, key, MISSING),
                    partial(write_name, None, value, key),
                )
                self._variable(label + item_name(key), item_name(key), read, write)
        else:
            self._queue.append((label, value))

    def _name_library(self, name: str) -> None:
        self.library_names.add(name)
        self.every_attribute |= name in _ANY_ATTRIBUTE

    def _has_library_methods(self, kind: type) -> bool:
        return any(self._is_library(base) and not is_bookkeeping(base) for base in kind.__mro__)

    def _is_library_module(self, space: Mapping[str, Any]) -> bool:
        return package_of(space.get("__name__")) not in self._own and is_library(space)

    def _is_library(self, kind: type) -> bool:
        if kind not in self._libraries:
            is_own = package_of(kind.__module__) in self._own
            self._libraries[kind] = not is_own and is_library_class(kind)
        return self._libraries[kind]
