"""Separates arrays from the containers that they nest in, and puts them back.

Those are tuples, lists, dicts and *records*, which are instances of dataclasses and attrs classes.
"""

import copy
import dataclasses
from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import attrs
import numpy as np

from cuelist._array.matrix import Matrix
from cuelist.engine.python_state.code_names import item_name
from cuelist.engine.python_state.places import PLAIN_TYPES
from cuelist.engine.python_state.user_code import is_library_class


class Constant(NamedTuple):
    """An argument that is not an array, as part of a signature.

    `exact` tells apart values that compare equal, such as 0.0 and -0.0, and lets NaN equal itself.
    """

    kind: type
    exact: Any


def is_array(value: Any) -> bool:
    return isinstance(value, Matrix | np.ndarray) or hasattr(type(value), "__dlpack__")


class _RecordClass(NamedTuple):
    """The names of a record's fields, and of those among them that are marked as static."""

    fields: tuple[str, ...]
    static: frozenset[str]
    is_frozen: bool


@lru_cache(maxsize=256)
def _record_class(kind: Any) -> _RecordClass | None:
    fields: Any
    if dataclasses.is_dataclass(kind):
        fields, is_frozen = dataclasses.fields(kind), kind.__dataclass_params__.frozen  # type: ignore[union-attr]
    elif attrs.has(kind):
        fields, is_frozen = attrs.fields(kind), "frozen" in kind.__setattr__.__name__
    else:
        return None
    static = frozenset([field.name for field in fields if field.metadata.get("static")])
    return _RecordClass(tuple([field.name for field in fields]), static, is_frozen)


def items_of(tree: Any) -> dict[Any, Any] | None:
    """Returns a container's items, or a record's attributes, by key. For a leaf it returns None."""
    if isinstance(tree, tuple | list):
        return dict(enumerate(tree))
    if isinstance(tree, dict):
        return dict(tree)
    if (record := _record_class(type(tree))) is None:  # type: ignore[arg-type]
        return None
    # An attribute that is no field counts too, as `__post_init__` may have put a matrix there.
    names = [*record.fields, *getattr(tree, "__dict__", ())]
    return {name: getattr(tree, name) for name in names if hasattr(tree, name)}


def with_items(tree: Any, items: dict[Any, Any]) -> Any:
    """Returns a copy of `tree` with these items. A record's `__init__` is not run again."""
    if isinstance(tree, tuple | list):
        values = list(items.values())
        return tree._make(values) if hasattr(tree, "_make") else type(tree)(values)
    if isinstance(tree, dict):
        mapped = tree.copy()
        mapped.update(items)
        return mapped
    record = copy.copy(tree)
    for name, value in items.items():
        object.__setattr__(record, name, value)
    return record


def label_of(label: str, tree: Any, key: Any) -> str:
    return label + (item_name(key) if isinstance(tree, tuple | list | dict) else f".{key}")


def static_fields(tree: Any) -> frozenset[str]:
    """Returns a record's settings, which transforms skip: its ints, and fields marked static."""
    if (record := _record_class(type(tree))) is None:  # type: ignore[arg-type]
        return frozenset()
    items = items_of(tree) or {}
    return record.static | {name for name, value in items.items() if _is_whole_numbers(value)}


def _is_whole_numbers(value: Any) -> bool:
    return isinstance(value, int) or (type(value) is tuple and all(map(_is_whole_numbers, value)))


def is_opened(tree: Any) -> bool:
    """Whether `jit` looks into this value for its arrays, and passes a copy to the function.

    A record that is hashable and may change, such as a model with ``eq=False``, keeps its identity.
    Like any other object, it is then Python state, which guards the trace.
    """
    if isinstance(tree, tuple | list | dict):
        return True
    if (record := _record_class(type(tree))) is None:  # type: ignore[arg-type]
        return False
    try:
        hash(tree)
    except TypeError:
        return True
    return record.is_frozen and holds(tree, is_array)


def holds(tree: Any, test: Callable[[Any], bool], depth: int = 16) -> bool:
    """Whether any leaf passes the test. `depth` ends the search in records that form a circle."""
    if (items := items_of(tree)) is None:
        return test(tree)
    return depth > 0 and any(holds(item, test, depth - 1) for item in items.values())


def flatten(tree: Any, leaves: list[Any]) -> Hashable:
    """Appends the arrays in `tree` to `leaves`, and returns a hashable description of the rest."""
    if isinstance(tree, tuple | list):
        return type(tree), *[flatten(item, leaves) for item in tree]
    if isinstance(tree, dict):
        return type(tree), *[(key, flatten(item, leaves)) for key, item in tree.items()]
    if is_array(tree):
        leaves.append(tree)
        return None
    if isinstance(tree, float | np.floating):
        return Constant(type(tree), repr(tree))
    if type(tree) in PLAIN_TYPES:
        return Constant(type(tree), tree)
    if is_opened(tree):
        return Constant(type(tree), flatten(items_of(tree), leaves))
    if not _has_own_equality(type(tree)):
        return Constant(type(tree), tree)
    return Constant(type(tree), (tree, _exact_state(tree)))


def _has_own_equality(kind: type) -> bool:
    return kind.__eq__ is not object.__eq__ and not is_library_class(kind)  # type: ignore[comparison-overlap]


def _exact_state(value: Any, depth: int = 4) -> object:
    """Describes what an object holds, down to `depth` levels.

    A user's `__eq__` may ignore a field that the function reads. So equal objects share a trace
    only if this is equal too.
    """
    if type(value) in PLAIN_TYPES:
        return repr(value)
    if depth and type(value) is tuple:
        return tuple([_exact_state(item, depth - 1) for item in value])
    if depth and _has_own_equality(type(value)):
        state = object.__getstate__(value)  # its attributes, or a pair of those and its slots
        spaces: Any = state if isinstance(state, tuple) else [state]
        return type(value), _exact_state(
            tuple([item for space in spaces if space for item in space.values()]), depth - 1
        )
    return id(value)


def map_arrays(
    tree: Any, function: Callable[[Any], Any], opens: Callable[[Any], bool] = is_opened
) -> Any:
    """Returns a copy of `tree` in which `function` has been applied to each array.

    `opens` says which records to look into.
    """
    if type(tree) is Matrix:  # these first cases only save time, at each call of `jit`
        return function(tree)
    if type(tree) is dict:
        return {key: map_arrays(item, function, opens) for key, item in tree.items()}
    if isinstance(tree, tuple | list):
        items = [map_arrays(item, function, opens) for item in tree]
        return tree._make(items) if hasattr(tree, "_make") else type(tree)(items)
    if is_array(tree):
        return function(tree)
    if (parts := items_of(tree)) is None or not opens(tree):
        return tree
    return with_items(tree, {key: map_arrays(item, function, opens) for key, item in parts.items()})


def with_leaves(tree: Any, leaves: Iterator[Any]) -> Any:
    """Returns a copy of `tree` whose arrays are replaced by `leaves`, in order."""
    return map_arrays(tree, lambda _: next(leaves))
