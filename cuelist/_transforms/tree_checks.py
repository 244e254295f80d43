"""Refuses trees of which a transform would miss a part: a matrix, or a change to a container."""

import gc
from collections.abc import Iterator
from functools import partial
from inspect import isroutine
from types import FunctionType, ModuleType
from typing import Any

from cuelist._array.matrix import Matrix
from cuelist._jit.trees import items_of, label_of, static_fields
from cuelist.engine.errors import DTypeError, StateError
from cuelist.engine.python_state.places import MISSING, PLAIN_TYPES, is_same

SEARCH_DEPTH = 4  # enough for an object's list of objects, without a walk through the whole program


def check_no_hidden_matrix(tree: Any, label: str, *, in_closures: bool = False) -> None:
    """Raise if a matrix lies in an object that transforms do not take apart.

    It would count as a constant, so it would get no gradient, or would not be split into examples.
    With `in_closures`, a matrix that a function or a partial holds counts too.
    """
    if type(tree) is Matrix:
        return
    if (items := items_of(tree)) is not None:
        settings = static_fields(tree)
        for key, item in items.items():
            if type(item) is not Matrix and key not in settings:
                check_no_hidden_matrix(item, label_of(label, tree, key), in_closures=in_closures)
    elif not isinstance(tree, Matrix) and _refers_to_matrix(
        _held_by(tree) if in_closures else tree, SEARCH_DEPTH
    ):
        raise DTypeError(
            f"{label} is a {type(tree).__name__} that holds a matrix, which a transform cannot "
            "reach. Keep matrices in tuples, lists, dicts, dataclasses or attrs classes."
        )


def _refers_to_matrix(value: Any, depth: int) -> bool:
    if isinstance(value, Matrix):
        return True
    if not depth or type(value) in PLAIN_TYPES or _is_code_or_ours(value):
        return False
    return any(_refers_to_matrix(part, depth - 1) for part in gc.get_referents(value))


def _held_by(value: Any) -> Any:
    """Return what a user's function or a partial holds. Any other value gives itself."""
    if isinstance(value, partial):
        return value.args, value.keywords
    if isinstance(value, FunctionType) and not str(value.__module__).startswith("cuelist."):
        return value.__closure__, value.__defaults__
    return value


def _is_code_or_ours(value: Any) -> bool:
    """Return whether this is a function, a class, or an object of ours such as a generator."""
    is_ours = str(type(value).__module__).startswith("cuelist.")
    return is_ours or isroutine(value) or isinstance(value, type | ModuleType | partial)


class ContainerCopies:
    """The copies of its caller's containers that a transformed function gets, as they began."""

    def __init__(self, trees: dict[str, Any]) -> None:
        self._contents = [found for pair in trees.items() for found in _containers(*pair)]

    def check_unchanged(self, result: Any) -> None:
        """Raise if the function changed a copy and did not return it, as the change is lost."""
        for label, container, before in self._contents:
            after = items_of(container) or {}
            for key in before | after:
                if is_same(before.get(key, MISSING), after.get(key, MISSING)):
                    continue
                if any(container is returned for _, returned, _ in _containers("", result)):
                    break
                raise StateError(
                    f"The function changes {label_of(label, container, key)} in a copy of its "
                    "argument, so the caller would not see that. Write the matrix in place with "
                    "`[...] =`, return the container, or change a copy of your own."
                )


def _containers(label: str, tree: Any) -> Iterator[tuple[str, Any, dict[Any, Any]]]:
    """Yield each container in a tree, with its label and its items."""
    if type(tree) is not Matrix and (items := items_of(tree)) is not None:
        yield label, tree, items
        settings = static_fields(tree)
        for key, item in items.items():
            if type(item) is not Matrix and key not in settings:
                yield from _containers(label_of(label, tree, key), item)
