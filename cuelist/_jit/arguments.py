"""The arguments of a call under the names that the user knows, such as "state['w']"."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

from cuelist._jit.trees import is_opened, items_of, label_of
from cuelist.engine.python_state.places import MISSING, is_same


def by_name(function: Callable[..., Any], arguments: Any, options: Any) -> dict[str, Any]:
    """Maps parameter names to a call's arguments. Numbers stand in if the signature is unknown."""
    try:
        return inspect.signature(function).bind(*arguments, **options).arguments
    except (TypeError, ValueError):
        return {str(number): value for number, value in enumerate(arguments)} | dict(options)


def labelled(named: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yields each key and leaf that nests in the arguments' containers, with a label.

    For a record or a container's subclass it also yields the class, whose methods may read state.
    """
    for label, value in named.items():
        if (items := _items(value)) is None:
            yield label, value
            continue
        if type(value) not in (tuple, list, dict):
            yield label, type(value)
        for key, item in items.items():
            yield label, key
            yield from labelled({label_of(label, value, key): item})


def first_difference(label: str, before: Any, after: Any) -> str | None:
    """The label of the first item that is not the same in two copies of a tree."""
    old, new = _items(before), _items(after)
    if old is None or new is None or type(before) is not type(after):
        return None if is_same(before, after) else label
    for key in old | new:
        pair = old.get(key, MISSING), new.get(key, MISSING)
        if found := first_difference(label_of(label, before, key), *pair):
            return found
    return None


def _items(tree: Any) -> dict[Any, Any] | None:
    return items_of(tree) if is_opened(tree) else None
