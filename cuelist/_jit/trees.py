"""Matrices that nest in tuples, lists and dicts, apart from all that lies around them."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from cuelist._array.matrix import Matrix


class Constant(NamedTuple):
    """`exact` tells apart what compares equal, such as 0.0 and -0.0, and lets NaN equal itself."""

    kind: type
    exact: Any


def is_array(value: Any) -> bool:
    return isinstance(value, Matrix | np.ndarray) or hasattr(type(value), "__dlpack__")


def flatten(tree: Any, leaves: list[Any]) -> Hashable:
    """Appends the arrays to `leaves`, and describes the rest."""
    if isinstance(tree, tuple | list):
        return type(tree), *[flatten(item, leaves) for item in tree]
    if isinstance(tree, dict):
        return type(tree), *[(key, flatten(item, leaves)) for key, item in tree.items()]
    if is_array(tree):
        leaves.append(tree)
        return None
    return Constant(type(tree), repr(tree) if isinstance(tree, float | np.floating) else tree)


def map_arrays(tree: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(tree, tuple | list):
        items = [map_arrays(item, function) for item in tree]
        return tree._make(items) if hasattr(tree, "_make") else type(tree)(items)
    if isinstance(tree, dict):
        mapped = tree.copy()
        mapped.update({key: map_arrays(item, function) for key, item in tree.items()})
        return mapped
    return function(tree) if is_array(tree) else tree


def with_leaves(tree: Any, leaves: Iterator[Any]) -> Any:
    return map_arrays(tree, lambda _: next(leaves))
