"""`vmap`."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from cuelist._array.matrix import Matrix
from cuelist._array.operands import runtime_among
from cuelist._jit.trees import is_array, items_of, label_of, static_fields, with_items
from cuelist._transforms.leaves import check_callable, filled, flattened, name_of, view_of
from cuelist._transforms.tree_checks import ContainerCopies, check_no_hidden_matrix
from cuelist.engine.errors import ArgumentError, ShapeError, StateError
from cuelist.engine.runtime.runtime import View
from cuelist.ops.arrange import move_axis
from cuelist.ops.checks import AxisError, check_rank, integer
from cuelist.ops.elementwise.record import convert
from cuelist.ops.random.record import engine_state


def vmap(fn: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """Make a function that applies ``fn`` to each example of a batch, all at once.

    The results are those of a Python loop over the examples, stacked. But ``fn`` is called only
    once, and each of its operations is recorded for the whole batch. It may write in place to
    mapped arguments and to matrices that it makes.

    Parameters
    ----------
    fn
        A function of one example. Its arguments and results may nest as those of `grad` do.
    in_axes
        The axis of the arguments that holds the examples, or None for one that they all share. It
        may be a tuple with an entry for each positional argument, and an entry may nest as its
        argument does. Keyword arguments are mapped along axis 0.
    out_axes
        Where the examples go in the results. It nests in the same way. None is for a result that
        does not depend on the example.

    Returns
    -------
    callable
        It takes the arguments of ``fn``, each with one more axis if it is mapped.

    Raises
    ------
    ShapeError
        At a call, if the mapped axes differ in size.
    StateError
        At a call, if ``fn`` reads a mapped value on the host, makes a shape depend on one, or
        writes to a matrix from outside that is not mapped.

    Notes
    -----
    Each example gets random values of its own. A `while_loop` or a `cond` with a mapped condition
    runs until all the examples are done, and keeps the right result for each.

    Examples
    --------
    >>> loss = lambda w, x: cl.sum(w * x) ** 2
    >>> each_gradient = cl.vmap(cl.grad(loss), in_axes=(None, 0))
    >>> each_gradient(cl.ones(2), cl.asarray([[1.0, 0.0], [1.0, 2.0]])).tolist()
    [[2.0, 0.0], [6.0, 12.0]]
    """
    check_callable(fn, "vmap")
    if isinstance(in_axes, dict):
        raise ArgumentError("in_axes is an axis, or a tuple with an entry for each argument.")
    for name, axes in (("in_axes", in_axes), ("out_axes", out_axes)):
        if items_of(axes) is None and axes is not None:
            integer(axes, name)

    @wraps(fn, updated=())
    def mapped(*arguments: Any, **options: Any) -> Any:
        from cuelist.ops.batching.mapper import Mapper  # late, to keep our import quick

        inputs = _Leaves()
        build_arguments = inputs.collect(arguments, in_axes, "args", "in_axes")
        build_options = inputs.collect(options, 0, "kwargs", "in_axes")
        runtime = runtime_among(flattened((arguments, options), "", is_array).leaves)
        given = [view_of(leaf, runtime) for leaf in inputs.leaves]
        runtime.require_values(*given)
        batches = list(map(_examples_first, given, inputs.axes, inputs.labels))
        engine_state(runtime)  # if `fn` made it, it would count as a generator of its own
        with Mapper(runtime, _batch_size(batches, inputs.labels, name_of(fn))) as mapper:
            batch = mapper.batch
            stand_ins: dict[tuple[View, int], View] = {}  # one for a matrix that is passed twice
            keys = list(zip(given, inputs.axes, strict=True))
            for key, view in zip(keys, batches, strict=True):
                stand_ins[key] = stand_ins.get(key) or batch.add_argument(view)
            examples = [Matrix(stand_ins[key]) for key in keys]
            positional, named = build_arguments(examples), build_options(examples)
            copies = ContainerCopies(inputs.copies)
            with runtime.transformed(mapper):
                result = fn(*positional, **named)
            copies.check_unchanged(result)
            for leaf, label, key in zip(inputs.leaves, inputs.labels, keys, strict=True):
                if batch.has_written(stand_ins[key]) and not isinstance(leaf, Matrix):
                    raise StateError(
                        f"{label} is an array that is copied to the engine, so the function's "
                        "write to it would be lost. Pass a cl.Matrix, or write to a copy."
                    )
            batch.write_back()

            outputs = _Leaves()
            build_result = outputs.collect(result, out_axes, "The result", "out_axes")
            for leaf, label in outputs.shared:
                if batch.is_mapped(leaf._view):
                    raise ArgumentError(
                        f"{label} depends on the example, but its out_axes is None."
                    )
            stacked = []
            for leaf, axis, label in zip(outputs.leaves, outputs.axes, outputs.labels, strict=True):
                view = view_of(leaf, runtime)
                runtime.require_values(view)
                whole = batch.lifted(view)
                whole = move_axis(whole, 0, _checked_axis(axis, whole, label))
                is_new = batch.is_mapped(view) and not batch.is_argument(view) and view.writable
                stacked.append(whole if is_new else convert(whole))
            return build_result(list(map(Matrix, stacked)))

    return mapped


class _Leaves:
    """The leaves of a tree that have an axis. `shared` has the matrices whose axis is None.

    `copies` has, by their labels, the mapped trees that were built around other matrices.
    """

    def __init__(self) -> None:
        self.leaves: list[Any] = []
        self.axes: list[int] = []
        self.labels: list[str] = []
        self.shared: list[tuple[Matrix, str]] = []
        self.copies: dict[str, Any] = {}

    def collect(self, tree: Any, axes: Any, label: str, name: str) -> Callable[[list[Matrix]], Any]:
        """Collect the leaves. Return a function that builds the tree around other matrices."""
        if axes is None:
            leaves, labels, _ = flattened(tree, label, lambda leaf: isinstance(leaf, Matrix))
            self.shared += zip(leaves, labels, strict=True)
            return lambda _: tree
        if (parts := items_of(axes)) is None:
            axis, first = integer(axes, name), len(self.leaves)
            check_no_hidden_matrix(tree, label)
            leaves, labels, skeleton = flattened(tree, label)
            self.leaves += leaves
            self.labels += labels
            self.axes += [axis] * len(leaves)
            return lambda matrices: self._noted(label, filled(skeleton, matrices[first:]))
        items = items_of(tree)
        if items is None or items.keys() != parts.keys():
            shown = repr(flattened(tree, "", is_array).skeleton)
            raise ShapeError(f"{name} has {axes!r:.80} for {label}, which is like {shown:.80}.")
        builders = {
            key: self.collect(item, parts[key], label_of(label, tree, key), name)
            for key, item in items.items()
            if key not in static_fields(tree)
        }

        def build_tree(matrices: list[Matrix]) -> Any:
            built = {key: build(matrices) for key, build in builders.items()}
            return self._noted(label, with_items(tree, items | built))

        return build_tree

    def _noted(self, label: str, copy: Any) -> Any:
        self.copies[label] = copy
        return copy


def _checked_axis(axis: int, view: View, label: str) -> int:
    shape = check_rank(view.layout.shape)
    if not -len(shape) <= axis < len(shape):
        raise AxisError(f"{label} cannot be mapped along axis {axis}, as it has {len(shape)} axes.")
    return axis % len(shape)


def _examples_first(view: View, axis: int, label: str) -> View:
    return move_axis(view, _checked_axis(axis, view, label), 0)


def _batch_size(batches: Sequence[View], labels: Sequence[str], name: str) -> int:
    if not batches:
        raise ArgumentError(f"vmap of {name} needs at least one mapped matrix among its arguments.")
    size = batches[0].layout.shape[0]
    for view, label in zip(batches, labels, strict=True):
        if view.layout.shape[0] != size:
            raise ShapeError(
                f"{labels[0]} has {size} examples, but {label} has {view.layout.shape[0]}."
            )
    return size
