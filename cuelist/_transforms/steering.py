"""`stop_gradient`, `checkpoint` and `custom_vjp`, which steer a part of a gradient."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np

from cuelist._array.matrix import Matrix
from cuelist._array.operands import runtime_among
from cuelist._jit.trees import is_array
from cuelist._transforms.gradients import as_cotangent
from cuelist._transforms.leaves import (
    check_callable,
    filled,
    flattened,
    like,
    matching,
    name_of,
    view_of,
)
from cuelist._transforms.tree_checks import check_no_hidden_matrix
from cuelist.engine.errors import ArgumentError, ShapeError, StateError
from cuelist.engine.runtime import registry
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.ops.checks import integers
from cuelist.ops.elementwise.numpy_scalars import is_scalar
from cuelist.ops.elementwise.record import full
from cuelist.ops.transforms.constructs import Checkpoint, CustomGradient
from cuelist.ops.transforms.markers import StopGradient, snapshot_of


def _is_matrix(value: Any) -> bool:
    return isinstance(value, Matrix)


def _is_output(value: Any) -> bool:
    """A float counts too, since a forward half that works on the host may well return one."""
    return is_array(value) or isinstance(value, float | complex | np.inexact)


def stop_gradient(x: Any, /) -> Any:
    """Return the same values, as constants through which no gradient passes.

    Parameters
    ----------
    x
        A matrix, or a nest of them as for `grad`. Anything else in it is returned as it is.

    Returns
    -------
    object
        A copy of each matrix. It may be read on the host, and passed to any operation. In a plan
        the copy usually costs nothing.

    Examples
    --------
    >>> cl.grad(lambda x: cl.sum(x * cl.stop_gradient(x)))(cl.asarray([1.0, 2.0])).tolist()
    [1.0, 2.0]
    """
    check_no_hidden_matrix(x, "x")
    leaves, _, skeleton = flattened(x, "", _is_matrix)
    return filled(skeleton, [Matrix(snapshot_of(leaf._view, StopGradient)) for leaf in leaves])


def checkpoint(fn: Callable[..., Any], /) -> Callable[..., Any]:
    """Make a gradient compute the values inside ``fn`` again, instead of keeping them in memory.

    Only what ``fn`` reads from outside is kept. The backward pass repeats the operations that it
    recorded, with the same random values, and without running its Python or repeating its writes.

    Parameters
    ----------
    fn
        Any function. It may write in place, and use matrices that are not its arguments.

    Returns
    -------
    callable
        It does just what ``fn`` does.

    Notes
    -----
    For a Python loop of n steps, put about the root of n steps into each call. The gradient then
    holds about twice that root of states, and not n.

    Examples
    --------
    >>> @cl.checkpoint
    ... def ten_steps(u):
    ...     for _ in range(10):
    ...         u *= 2
    >>> def simulate(start):
    ...     u = start.copy()
    ...     ten_steps(u)
    ...     return u.sum()
    >>> cl.grad(simulate)(cl.ones(2)).tolist()
    [1024.0, 1024.0]
    """
    check_callable(fn, "checkpoint")

    @wraps(fn, updated=())
    def checkpointed(*arguments: Any, **options: Any) -> Any:
        if not (runtime := _differentiating()):
            return fn(*arguments, **options)
        results = []

        def run(_: Sequence[View]) -> list[View]:
            results.append(fn(*arguments, **options))
            return []

        runtime.record_construct(Checkpoint(run), ())
        return results.pop()

    return checkpointed


def _differentiating() -> Runtime | None:
    """Return the engine on which this thread is taking a gradient, if there is one."""
    return next((x for x in registry.opened() if x.scopes and x.scope.derivative_order), None)


def custom_vjp(fn: Callable[..., Any], /, nondiff_argnums: Sequence[int] = ()) -> Any:
    """Give a function a gradient of your own. This is how a `Kernel` gets one.

    Call ``.defvjp(forward, backward)`` on the result. Under a gradient, ``forward`` then runs in
    place of ``fn``, with the same arguments, and returns ``(result, residuals)``. Later,
    ``backward(residuals, cotangent)`` gets a cotangent like that result, and returns a tuple with
    one for each argument. None stands for zeros.

    Parameters
    ----------
    fn
        A function of matrices, which may nest as the arguments of `grad` do.
    nondiff_argnums
        The arguments that are settings. ``backward`` gets them first, and returns nothing for them.

    Returns
    -------
    callable
        Outside a gradient, it does just what ``fn`` does.

    Raises
    ------
    StateError
        At a call, if the function writes to a matrix that is being differentiated, or uses one
        that is not among its arguments. Also if a value that it computes from its arguments is
        used later, other than through its result.

    Notes
    -----
    ``forward`` and ``backward`` may use operations that have no derivative, and outside a capture
    may read their arguments on the host. A second derivative differentiates both of them.

    Examples
    --------
    >>> clip_gradient = cl.custom_vjp(lambda x: x)
    >>> clip_gradient.defvjp(lambda x: (x, None), lambda _, g: (cl.clip(g, -1, 1),))
    >>> cl.grad(lambda x: cl.sum(clip_gradient(x) ** 2))(cl.asarray([0.25, 3.0])).tolist()
    [0.5, 1.0]
    """
    check_callable(fn, "custom_vjp")
    settings = integers(nondiff_argnums, "nondiff_argnums")
    # These are variables of a closure, and not attributes, so that `jit` watches what they read.
    halves: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(forward: Callable[..., Any], backward: Callable[..., Any]) -> None:
        nonlocal halves
        for half in (forward, backward):
            check_callable(half, "defvjp")
        halves = forward, backward

    @wraps(fn, updated=())
    def with_rule(*arguments: Any, **options: Any) -> Any:
        if not _differentiating():
            return fn(*arguments, **options)
        if halves is None:
            raise StateError(
                f"The custom_vjp {name_of(fn)} has no rule yet. Call its defvjp first."
            )
        return _call_with_rule(name_of(fn), *halves, _positional(fn, arguments, options), settings)

    with_rule.defvjp = defvjp  # type: ignore[attr-defined]
    return with_rule


def _positional(fn: Callable[..., Any], arguments: Any, options: dict[str, Any]) -> tuple[Any, ...]:
    """Return all the arguments by position, with their defaults, as the rule must know them."""
    try:
        bound = inspect.signature(fn).bind(*arguments, **options)
        bound.apply_defaults()
        arguments, options = bound.args, bound.kwargs
    except ValueError:  # it has no signature
        pass
    if options:
        raise ArgumentError(f"A custom_vjp takes no keyword-only arguments; got {[*options]}.")
    return tuple(arguments)


class _BackwardHalf:
    """The user's `backward` for one call, as a function of views. It holds none of that call's."""

    def __init__(self, name: str, backward: Callable[..., Any], settings: Sequence[Any]) -> None:
        self.name, self._backward, self._settings = name, backward, settings
        self.output_count = 0

    def describe(self, arguments: Any, outputs: Any, residuals: Any) -> None:
        """Note the structure, layouts and scalars of what the forward half took and gave."""
        parts = [flattened(tree, "", _is_matrix) for tree in (arguments, outputs, residuals)]
        self._skeletons = [part.skeleton for part in parts]
        self._layouts = [[leaf._view.layout for leaf in part.leaves] for part in parts]
        self._are_scalars = [[is_scalar(leaf._view) for leaf in part.leaves] for part in parts]
        self.output_count = len(parts[1].leaves)

    def pull_back(
        self, residuals: Sequence[View], cotangents: Sequence[View | None]
    ) -> Sequence[View | None]:
        runtime = next(view.runtime for view in cotangents if view is not None)
        # All goes in and out as a copy, so the user may write to any of it, or use it again.
        copies = [
            full(runtime, layout.shape, 0, layout.dtype) if view is None else snapshot_of(view)
            for view, layout in zip(cotangents, self._layouts[1], strict=True)
        ]
        kept, arrays = filled(
            self._skeletons[2], map(like, map(snapshot_of, residuals), self._are_scalars[2])
        )
        found = self._backward(
            *[arrays.get(number, setting) for number, setting in enumerate(self._settings)],
            kept,
            filled(self._skeletons[1], map(like, copies, self._are_scalars[1])),
        )
        if not isinstance(found, tuple | list) or len(found) != len(self._skeletons[0]):
            raise ShapeError(
                f"The backward function of {self.name} must return a tuple of "
                f"{len(self._skeletons[0])}, with a cotangent for each argument."
            )
        label = f"The cotangents of {self.name}"
        given = matching(self._skeletons[0], found, label, takes_none=True)
        views = [
            as_cotangent(*pair, runtime, f"that argument of {self.name}")
            for pair in zip(given, self._layouts[0], strict=True)
        ]
        return [None if view is None else snapshot_of(view) for view in views]


def _call_with_rule(
    name: str,
    forward: Callable[..., Any],
    backward: Callable[..., Any],
    arguments: tuple[Any, ...],
    settings: Sequence[int],
) -> Any:
    if any(not 0 <= number < len(arguments) for number in settings):
        raise ArgumentError(f"nondiff_argnums is {settings}, but {name} has {len(arguments)}.")
    others = tuple([value for number, value in enumerate(arguments) if number not in settings])
    inputs = flattened(others, "", _is_matrix).leaves
    runtime = runtime_among(inputs) if inputs else _differentiating()
    assert runtime is not None
    given = [arguments[number] for number in sorted(settings)]
    # A setting that is an array may be overwritten later, so it is kept as the residuals are.
    arrays = {number: value for number, value in enumerate(given) if is_array(value)}
    rule = _BackwardHalf(name, backward, [None if is_array(value) else value for value in given])
    results = []

    def run(_: Sequence[View]) -> list[View]:
        # This gradient is provided for, so a call of the function from `forward` is a plain one.
        with runtime.changed_scope(derivative_order=runtime.scope.derivative_order - 1):
            pair = forward(*arguments)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ArgumentError(f"The forward function of {name} must return (result, residuals).")
        check_no_hidden_matrix(pair[0], f"The result of {name}")
        # Such a matrix could not be saved before a later write changes it.
        check_no_hidden_matrix(pair[1], f"A residual of {name}", in_closures=True)
        leaves, _labels, skeleton = flattened(pair[0], "", _is_output)
        # The outputs are copied, as each needs a shadow of its own, even if it is an argument.
        outputs = [snapshot_of(view_of(leaf, runtime)) for leaf in leaves]
        results.append(filled(skeleton, map(Matrix, outputs)))
        on_host = flattened((pair[1], arrays), "", lambda leaf: isinstance(leaf, np.ndarray))
        residuals = filled(on_host.skeleton, [array.copy() for array in on_host.leaves])
        rule.describe(others, results[0], residuals)
        return outputs + [leaf._view for leaf in flattened(residuals, "", _is_matrix).leaves]

    runtime.record_construct(CustomGradient(run, rule), [leaf._view for leaf in inputs])
    return results.pop()
