"""Places that hold Python values, with what they held at one moment, and how that has changed.

A place's `label` is the expression that an error shows, such as "self.layers[0].weight". Its `name`
is the last part of that, as the code spells it.
"""

from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from hashlib import sha256
from itertools import chain, zip_longest
from operator import call, is_
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from cuelist.engine.python_state.code_names import item_name

MISSING: Any = object()
PLAIN_TYPES = frozenset([type(None), bool, int, float, complex, str, bytes, range])
_LARGEST_COPY = 1 << 18  # the bytes of a larger array are kept as a hash


class Change(NamedTuple):
    """A place whose value has changed. `undo` restores it, and is None if that is impossible."""

    label: str
    name: str
    old: Any
    new: Any
    undo: Callable[[], object] | None


class Variable(NamedTuple):
    """A global, a closure's cell, an attribute, or one item of a dict."""

    label: str
    name: str
    read: Callable[[], Any]
    write: Callable[[Any], object] | None
    value: Any

    def changes(self) -> Iterator[Change]:
        if not is_same(self.value, now := read_or_missing(self.read)):
            undo = self.write and partial(self.write, self.value)
            yield Change(self.label, self.name, self.value, now, undo)


class Items:
    """A snapshot of everything in a list, a deque, a set or a dict."""

    def __init__(self, label: str, container: Any) -> None:
        self.label, self.container = label, container
        self.is_mapping = issubclass(type(container), dict | MappingProxyType)
        # Views that follow the container, and a copy of each.
        self.live: list[Collection[Any]] = [container]
        if self.is_mapping:
            base: Any = next(
                k for k in (OrderedDict, dict, MappingProxyType) if isinstance(container, k)
            )
            self.live = [base.keys(container), base.values(container)]
        self.saved = list(map(tuple, self.live))

    def pairs(self, parts: Sequence[Collection[Any]]) -> Iterator[tuple[Any, Any]]:
        return zip(*parts, strict=False) if self.is_mapping else enumerate(parts[0])

    def changes(self) -> Iterator[Change]:
        now = list(map(tuple, self.live))
        if self.is_mapping:
            old, new = dict(self.pairs(self.saved)), dict(self.pairs(now))
            rows = [(key, old.get(key, MISSING), new.get(key, MISSING)) for key in old | new]
        else:
            both = zip_longest(self.saved[0], now[0], fillvalue=MISSING)
            rows = [(number, *pair) for number, pair in enumerate(both)]
        can_undo = isinstance(self.container, dict | list | deque | set)
        for key, before, after in rows:
            if not is_same(before, after):
                name = item_name(key)
                yield Change(
                    self.label + name, name, before, after, self._undo if can_undo else None
                )

    def _undo(self) -> None:
        self.container.clear()
        if self.is_mapping:
            for key, value in self.pairs(self.saved):
                self.container[key] = value
        elif isinstance(self.container, set):
            self.container.update(self.saved[0])
        else:
            self.container.extend(self.saved[0])


class AttributeNames:
    """A snapshot of which attributes an object has.

    A new attribute matters because it may hide one of the class, or change what `hasattr` says.
    """

    def __init__(self, label: str, owner: object, namespace: Any) -> None:
        self.label, self._owner, self._namespace = label, owner, namespace
        self.live: list[Collection[Any]] = [namespace]
        self.saved = [tuple(namespace)]

    def changes(self) -> Iterator[Change]:
        for name in self._namespace.keys() - self.saved[0]:
            undo = partial(write_name, self._owner, self._namespace, name, MISSING)
            yield Change(f"{self.label}.{name}", name, MISSING, self._namespace.get(name), undo)


class HostArray:
    """The values of a NumPy array, which can change while its identity does not."""

    def __init__(self, label: str, array: Any) -> None:
        self.label, self._array, self._saved = label, array, _contents(array)

    def holds(self) -> bool:
        return _contents(self._array) == self._saved

    def changes(self) -> Iterator[Change]:
        if not self.holds():
            yield Change(self.label, "", self._array, self._array, None)


class Guards:
    """Checks that places still hold what they held.

    Each call of a compiled function does this, so the loops over the places all run in C.
    """

    def __init__(
        self,
        variables: list[Variable],
        collections: list[Items | AttributeNames],
        arrays: list[HostArray],
    ) -> None:
        self._places = variables, collections, arrays
        self._arrays = arrays
        self._readers = [variable.read for variable in variables]
        self._live = [part for place in collections for part in place.live]
        saved = [part for place in collections for part in place.saved]
        self._lengths = list(map(len, saved))
        self._variables = [variable.value for variable in variables]
        self._items = list(chain.from_iterable(saved))

    def hold(self, compare: Callable[[Any, Any], bool] = is_) -> bool:
        try:
            if not all(map(compare, map(call, self._readers), self._variables)):
                return False
            if self._live and not (
                list(map(len, self._live)) == self._lengths
                and all(map(compare, chain.from_iterable(self._live), self._items))
            ):
                return False
        except (AttributeError, ValueError, RuntimeError):  # emptied, or resized meanwhile
            return False
        return not self._arrays or all(map(HostArray.holds, self._arrays))

    def changes(self) -> list[Change]:
        return [change for place in chain(*self._places) for change in place.changes()]


def is_same(old: Any, new: Any) -> bool:
    """Whether both are one object, or equal numbers or texts. 0.0 differs from -0.0."""
    if old is new:
        return True
    if (kind := type(old)) is not type(new):
        return False
    if kind in (float, complex):
        return repr(old) == repr(new)
    if issubclass(kind, np.number):
        return bool(old.tobytes() == new.tobytes())
    if kind is tuple:
        return len(old) == len(new) and all(map(is_same, old, new))
    return kind in PLAIN_TYPES and bool(old == new)


def read_or_missing(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except (AttributeError, ValueError):  # an empty slot or cell
        return MISSING


def write_attribute(owner: object, name: str, value: Any) -> None:
    base: Any = type if isinstance(owner, type) else object  # around the user's own __setattr__
    if value is MISSING:
        base.__delattr__(owner, name)
    else:
        base.__setattr__(owner, name, value)


def write_name(owner: object, namespace: Any, name: Any, value: Any) -> None:
    if isinstance(owner, type):
        write_attribute(owner, name, value)
    elif value is MISSING:
        namespace.pop(name, None)
    else:
        namespace[name] = value


def _contents(array: Any) -> object:
    values = np.asarray(array)
    if values.nbytes <= _LARGEST_COPY or values.dtype.hasobject:
        return values.shape, values.dtype, values.tobytes()
    digest = sha256(values.ravel("K").view(np.uint8).data).digest()
    return values.shape, values.strides, values.dtype, digest
