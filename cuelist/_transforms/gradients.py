"""`grad`, `value_and_grad` and `vjp`."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from cuelist._array.matrix import Matrix
from cuelist._array.operands import as_number, runtime_among
from cuelist._jit.trees import is_array
from cuelist._transforms.leaves import (
    check_callable,
    filled,
    flattened,
    like,
    matching,
    name_of,
    view_of,
)
from cuelist._transforms.tree_checks import ContainerCopies, check_no_hidden_matrix
from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError, StateError
from cuelist.engine.layout import Layout
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.ops.checks import flag, integers
from cuelist.ops.elementwise.numpy_scalars import is_scalar
from cuelist.ops.elementwise.record import as_type, full
from cuelist.ops.promotion import check_convertible


def grad(
    fn: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """Make a function that returns the gradient of ``fn``.

    ``fn`` runs as it would without this. It may write in place, use views that alias, index with
    masks and, outside a capture, branch and loop on values. A write to an argument takes effect,
    and the gradient is that of the argument's value at the call.

    Parameters
    ----------
    fn
        A function that returns a real 0-d matrix.
    argnums
        Which positional argument to differentiate, or a sequence of several. Such an argument is a
        float or complex matrix, array or number, or a nest of those in tuples, lists, dicts,
        dataclasses and attrs classes.
    has_aux
        Whether ``fn`` returns a pair, of its result and of anything else.

    Returns
    -------
    callable
        It takes the arguments of ``fn``. It returns the gradient, in new matrices that have the
        structure, shapes and types of the argument, or a tuple of gradients if ``argnums`` is a
        sequence. With ``has_aux`` it returns ``(gradient, aux)``.

    Raises
    ------
    StateError
        At a call, if a value that depends on the argument becomes a Python float or a NumPy array,
        or goes to an operation that has no derivative. See `stop_gradient` and `custom_vjp`.

    Notes
    -----
    The backward pass is recorded like any other work, so it fuses, can be captured or compiled
    with `jit`, and can be differentiated again. Ties, kinks and complex numbers follow PyTorch.

    Examples
    --------
    >>> def energy(x):
    ...     y = x * x
    ...     y[0] = 0
    ...     return y.sum()
    >>> cl.grad(energy)(cl.asarray([1.0, 2.0, 3.0])).tolist()
    [0.0, 4.0, 6.0]
    """
    check_callable(fn, "grad")
    both = value_and_grad(fn, argnums, has_aux=has_aux)

    @wraps(fn, updated=())
    def gradient_of(*arguments: Any, **options: Any) -> Any:
        value, gradient = both(*arguments, **options)
        return (gradient, value[1]) if has_aux else gradient

    return gradient_of


def value_and_grad(
    fn: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """Make a function that returns both the result of ``fn`` and its gradient, from one run.

    Parameters
    ----------
    fn, argnums, has_aux
        As for `grad`.

    Returns
    -------
    callable
        It takes the arguments of ``fn``, and returns ``(value, gradient)``. With ``has_aux`` it
        returns ``((value, aux), gradient)``.

    Examples
    --------
    >>> loss = lambda params, x: cl.sum((params["w"] * x) ** 2)
    >>> value, grads = cl.value_and_grad(loss)({"w": cl.ones(2)}, cl.asarray([1.0, 2.0]))
    >>> float(value), grads["w"].tolist()
    (5.0, [2.0, 8.0])
    """
    check_callable(fn, "value_and_grad")
    numbers, has_aux = integers(argnums, "argnums"), flag(has_aux, "has_aux")
    is_single = not isinstance(argnums, Sequence)

    @wraps(fn, updated=())
    def value_and_gradient_of(*arguments: Any, **options: Any) -> Any:
        places = _places(numbers, len(arguments), name_of(fn))

        def on_chosen(*chosen: Any) -> Any:
            given = dict(enumerate(arguments)) | dict(zip(places, chosen, strict=True))
            result = fn(*given.values(), **options)
            _check_loss(_split(result, has_aux, fn)[0], name_of(fn))
            return result

        chosen = {number: arguments[number] for number in places}
        call = _DifferentiatedCall(on_chosen, chosen, (arguments, options), has_aux, is_kept=False)
        result = call.take_result()
        one = full(call.runtime, (), 1, call.outputs[0].dtype)
        gradients = call.backward([one])
        return result, gradients[0] if is_single else gradients

    return value_and_gradient_of


def vjp(fn: Callable[..., Any], *args: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Call ``fn``, and return its result with a function that pulls cotangents back through it.

    Parameters
    ----------
    fn
        A function that returns matrices, which may nest as the arguments of `grad` do.
    *args
        Its arguments, all of which are differentiated.
    has_aux
        Whether ``fn`` returns a pair, of its result and of anything else. That comes back as a
        third item.

    Returns
    -------
    result
        What ``fn`` returned.
    pullback : callable
        It takes a cotangent with the structure and shapes of the result, in which None stands for
        zeros. It returns a tuple with a cotangent for each of ``args``.

    Notes
    -----
    The pullback may be called any number of times, even after the arguments or the result have
    been overwritten. For that it keeps a copy of each of those that it needs.

    Examples
    --------
    >>> y, pullback = cl.vjp(lambda x: x * x, cl.asarray([1.0, 2.0]))
    >>> (gradient,) = pullback(cl.asarray([1.0, 10.0]))
    >>> gradient.tolist()
    [2.0, 40.0]
    """
    check_callable(fn, "vjp")
    if not args:
        raise ArgumentError("vjp takes the function, and then the arguments to differentiate.")
    has_aux = flag(has_aux, "has_aux")
    call = _DifferentiatedCall(fn, dict(enumerate(args)), args, has_aux, is_kept=True)

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        given = matching(call.output_skeleton, cotangent, "The cotangent", takes_none=True)
        pairs = zip(given, call.outputs, strict=True)
        return call.backward([as_cotangent(*pair, call.runtime, "the result") for pair in pairs])

    result, aux = _split(call.take_result(), has_aux, fn)
    return (result, pullback, aux) if has_aux else (result, pullback)


class _DifferentiatedCall:
    """One call of `function` on `arguments`, which are given by their numbers, under a tape.

    `context` is any tree in which to look for the engine. `outputs` has the layout of each matrix
    of the result.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: dict[int, Any],
        context: Any,
        has_aux: bool,
        *,
        is_kept: bool,
    ) -> None:
        from cuelist.ops.gradients.pullback import Pullback  # late, to keep our import quick

        parts = [flattened(value, f"Argument {number}") for number, value in arguments.items()]
        leaves = [leaf for part in parts for leaf in part.leaves]
        labels = [label for part in parts for label in part.labels]
        for part, (number, value) in zip(parts, arguments.items(), strict=True):
            if part.skeleton is value and value is not None:
                raise DTypeError(
                    f"Argument {number} is a {type(value).__name__}, which cannot be "
                    "differentiated. Pass matrices, in tuples, lists, dicts or a dataclass."
                )
            check_no_hidden_matrix(value, f"Argument {number}")
        self._skeleton = tuple([part.skeleton for part in parts])
        has_matrix = any(isinstance(leaf, Matrix) for leaf in leaves)
        found = leaves if has_matrix else flattened(context, "", is_array).leaves
        self.runtime = runtime = runtime_among(found)
        views = [_as_argument(*pair, runtime) for pair in zip(leaves, labels, strict=True)]
        self._are_scalars = list(map(is_scalar, views))

        def on_views(tracked: list[View]) -> list[View]:
            # A tagged view is never a scalar, so one that should be is copied.
            matrices = map(like, tracked, self._are_scalars)
            given = filled(self._skeleton, matrices)
            copies = ContainerCopies(
                {f"args[{number}]": tree for number, tree in zip(arguments, given, strict=True)}
            )
            self._result = function(*given)
            copies.check_unchanged(self._result)
            differentiated = _split(self._result, has_aux, function)[0]
            check_no_hidden_matrix(differentiated, "The result")
            outputs = flattened(differentiated, "The result")
            for leaf, label in zip(outputs.leaves, outputs.labels, strict=True):
                if not isinstance(leaf, Matrix):
                    raise DTypeError(f"{label} must be a cl.Matrix; got a {type(leaf).__name__}.")
            self.output_skeleton = outputs.skeleton
            self.outputs = [leaf._view.layout for leaf in outputs.leaves]
            return [leaf._view for leaf in outputs.leaves]

        self._pullback = Pullback(runtime, on_views, views, is_kept=is_kept)
        for leaf, label, is_written in zip(leaves, labels, self._pullback.written, strict=True):
            if is_written and not isinstance(leaf, Matrix):
                raise StateError(
                    f"{label} is an array that is copied to the engine, so the function's write "
                    "to it would be lost. Pass a cl.Matrix, or write to a copy."
                )

    def take_result(self) -> Any:
        """Return what the function returned, which is then no longer kept alive here."""
        result, self._result = self._result, None
        return result

    def backward(self, cotangents: Sequence[View | None]) -> tuple[Any, ...]:
        gradients = self._pullback.backward(cotangents)
        return tuple(filled(self._skeleton, map(like, gradients, self._are_scalars)))


def _places(numbers: Sequence[int], count: int, name: str) -> list[int]:
    if any(not -count <= number < count for number in numbers):
        raise ArgumentError(
            f"argnums is {numbers}, but {name} was called with {count} positional arguments."
        )
    places = [number % count for number in numbers]
    if len(set(places)) < len(places):
        raise ArgumentError(f"argnums names an argument twice: {numbers}.")
    return places


def _split(result: Any, has_aux: bool, function: Any) -> tuple[Any, Any]:
    if not has_aux:
        return result, None
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise ArgumentError(f"With has_aux, {name_of(function)} must return a pair (result, aux).")
    return result[0], result[1]


def _check_loss(loss: Any, name: str) -> None:
    if not isinstance(loss, Matrix):
        advice = " To return more, pass has_aux=True." * isinstance(loss, tuple | list)
        raise DTypeError(f"{name} must return a cl.Matrix; got a {type(loss).__name__}.{advice}")
    if loss.shape:
        raise ShapeError(
            f"A gradient needs a 0-d result, but {name} returns the shape {loss.shape}. Sum it, or "
            "use cl.vjp."
        )
    if loss.dtype not in dtypes.FLOATS:
        raise DTypeError(f"A gradient needs a real float result, but {name} returns {loss.dtype}.")


def _as_argument(leaf: Any, label: str, runtime: Runtime) -> View:
    view = view_of(leaf, runtime)
    if view.layout.dtype not in dtypes.INEXACT:
        raise DTypeError(
            f"{label} is {view.layout.dtype}, but only floats and complex numbers can be "
            "differentiated. Convert it, or pass it as an argument that is not differentiated."
        )
    return view


def as_cotangent(given: Any, layout: Layout, runtime: Runtime, what: str) -> View | None:
    """Check a cotangent from the user against the layout of `what`. Integers need none."""
    if given is None or layout.dtype not in dtypes.INEXACT:
        return None
    view = view_of(given, runtime, layout.dtype if as_number(given) is not None else None)
    runtime.require_values(view)
    if view.layout.shape != layout.shape:
        raise ShapeError(
            f"A cotangent has the shape {view.layout.shape}, but {what} has {layout.shape}."
        )
    check_convertible(view.layout.dtype, layout.dtype)
    return as_type(view, layout.dtype)
