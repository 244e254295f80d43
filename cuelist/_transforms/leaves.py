"""Takes the numbers out of a tree of arguments or results, and builds such a tree around others."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from cuelist._array.matrix import Matrix
from cuelist._array.operands import as_number, snapshot
from cuelist._jit.trees import is_array, items_of, label_of, static_fields, with_items
from cuelist.engine.errors import ArgumentError, ShapeError
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.ops.elementwise.numpy_scalars import as_array, is_scalar
from cuelist.ops.elementwise.record import as_scalar


class _Hole:
    """Stands where a leaf was, so that the structure keeps no matrix alive."""

    def __repr__(self) -> str:
        return "a matrix"


HOLE = _Hole()


class Flattened(NamedTuple):
    """A tree's leaves, each with a label such as "x['w']", and the tree with holes for them."""

    leaves: list[Any]
    labels: list[str]
    skeleton: Any


def is_numeric(value: Any) -> bool:
    return is_array(value) or as_number(value) is not None


def flattened(tree: Any, label: str, is_leaf: Callable[[Any], bool] = is_numeric) -> Flattened:
    """Take a tree apart. A record's settings, such as its ints, stay in the skeleton."""
    leaves: list[Any] = []
    labels: list[str] = []
    return Flattened(leaves, labels, _hollowed(tree, label, is_leaf, leaves, labels))


def _hollowed(
    tree: Any, label: str, is_leaf: Callable[[Any], bool], leaves: list[Any], labels: list[str]
) -> Any:
    if (items := items_of(tree)) is not None:
        for key in [key for key in items if key not in static_fields(tree)]:
            items[key] = _hollowed(items[key], label_of(label, tree, key), is_leaf, leaves, labels)
        return with_items(tree, items)
    if not is_leaf(tree):
        return tree
    leaves.append(tree)
    labels.append(label)
    return HOLE


def filled(skeleton: Any, leaves: Iterable[Any]) -> Any:
    """Return a tree like the one that `skeleton` came from, with these leaves."""
    return _filled(skeleton, iter(leaves))


def _filled(skeleton: Any, leaves: Iterator[Any]) -> Any:
    if (items := items_of(skeleton)) is not None:
        return with_items(skeleton, {key: _filled(item, leaves) for key, item in items.items()})
    return next(leaves) if skeleton is HOLE else skeleton


def matching(skeleton: Any, tree: Any, label: str, *, takes_none: bool = False) -> list[Any]:
    """Return what `tree` has in each hole of `skeleton`, or raise if their structures differ.

    With `takes_none`, None may stand for any part, and what is not in a hole is not compared.
    """
    expected, items = items_of(skeleton), items_of(tree)
    if tree is None and takes_none:
        return [None] * len(flattened(skeleton, "", lambda leaf: leaf is HOLE).leaves)
    if skeleton is HOLE and is_numeric(tree):
        return [tree]
    if expected is None and skeleton is not HOLE and (takes_none or _is_same(skeleton, tree)):
        return []
    is_alike = type(skeleton) is type(tree) or (takes_none and isinstance(tree, tuple | list))
    if expected is None or items is None or not is_alike or expected.keys() != items.keys():
        raise ShapeError(f"{label} must be like {skeleton!r:.80}; got {_described(tree):.80}.")
    return [
        leaf
        for key, part in expected.items()
        for leaf in matching(part, items[key], label_of(label, tree, key), takes_none=takes_none)
    ]


def _is_same(first: Any, second: Any) -> bool:
    return first is second or (not is_array(second) and bool(np.all(first == second)))


def _described(tree: Any) -> str:
    """Show a tree without reading its matrices."""
    return repr(flattened(tree, "", is_array).skeleton)


def view_of(leaf: Any, runtime: Runtime, dtype: Any = None) -> View:
    """Return a matrix's view, or copy anything else to the engine. A number becomes a scalar."""
    if isinstance(leaf, Matrix):
        return leaf._view
    view = snapshot(leaf, runtime, dtype)
    return view if is_array(leaf) and not isinstance(leaf, np.generic) else as_scalar(view)


def like(view: View, wants_scalar: bool) -> Matrix:
    """Wrap a new view, which if it is 0-d becomes a scalar or a matrix that `+=` writes to."""
    if view.layout.shape or wants_scalar == is_scalar(view):
        return Matrix(view)
    return Matrix(as_scalar(view) if wants_scalar else as_array(view))


def check_callable(function: Any, name: str) -> None:
    if not callable(function):
        raise ArgumentError(f"{name} takes a function; got {function!r:.60}.")


def name_of(function: Any) -> str:
    return str(getattr(function, "__qualname__", type(function).__name__))
