"""Separates arrays from the tuples, lists and dicts that they nest in, and puts them back."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from cuelist._array.matrix import Matrix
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
    if type(tree) in PLAIN_TYPES or not _has_own_equality(type(tree)):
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


def map_arrays(tree: Any, function: Callable[[Any], Any]) -> Any:
    """Returns a copy of `tree` in which `function` has been applied to each array."""
    if isinstance(tree, tuple | list):
        items = [map_arrays(item, function) for item in tree]
        return tree._make(items) if hasattr(tree, "_make") else type(tree)(items)
    if isinstance(tree, dict):
        mapped = tree.copy()
        mapped.update({key: map_arrays(item, function) for key, item in tree.items()})
        return mapped
    return function(tree) if is_array(tree) else tree


def with_leaves(tree: Any, leaves: Iterator[Any]) -> Any:
    """Returns a copy of `tree` whose arrays are replaced by `leaves`, in order."""
    return map_arrays(tree, lambda _: next(leaves))
