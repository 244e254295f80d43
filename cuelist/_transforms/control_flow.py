"""`scan` and `cond`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cuelist._array.matrix import Matrix
from cuelist._array.operands import runtime_among
from cuelist._jit.trees import is_array
from cuelist._transforms.leaves import (
    Flattened,
    check_callable,
    filled,
    flattened,
    like,
    matching,
    view_of,
)
from cuelist._transforms.tree_checks import check_no_hidden_matrix
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import Layout, contiguous
from cuelist.engine.python_state.watch import Watch
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.ops.checks import flag, integer
from cuelist.ops.elementwise.numpy_scalars import is_scalar
from cuelist.ops.loop import counted
from cuelist.ops.promotion import DEFAULT_TYPES, result_type
from cuelist.ops.transforms.transcript import Transcribed, transcribe


def scan(
    fn: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    *,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Repeat ``carry, y = fn(carry, x)`` for each entry of ``xs``, as one loop on the device.

    ``fn`` is called only to record what it does, so the loop costs the host as much for a million
    steps as for one. It can be captured and differentiated.

    Parameters
    ----------
    fn
        It returns the next carry, with the structure, shapes and types of the last, and a result,
        which may be None. It may write in place to the carry, and to matrices from outside.
    init
        The first carry: matrices, arrays and numbers, which may nest in tuples, lists, dicts,
        dataclasses and attrs classes. The loop works on copies. A Python number takes the type
        that ``fn`` gives it.
    xs
        Matrices that may nest too. Each step gets one read-only entry of their first axis.
    length
        The number of steps. It is needed only if ``xs`` has no matrix.
    reverse
        Whether to go from the last entry to the first. The results stay in the order of ``xs``.

    Returns
    -------
    carry
        The carry after the last step.
    ys
        The results of all the steps, stacked along a new first axis.

    Raises
    ------
    ShapeError, DTypeError
        If ``fn`` changes the carry's structure, or a shape or a type in it.
    StateError
        If ``fn`` does what the body of a `while_loop` may not.

    Examples
    --------
    >>> total, before = cl.scan(lambda total, x: (total + x, total), 0, cl.arange(4))
    >>> int(total), before.tolist()
    (6, [0, 0, 1, 3])
    """
    check_callable(fn, "scan")
    check_no_hidden_matrix(xs, "xs")
    carry, entries = flattened(init, "The carry"), flattened(xs, "xs")
    runtime, is_reversed = runtime_among(carry.leaves + entries.leaves), flag(reverse, "reverse")
    sequences = [view_of(leaf, runtime) for leaf in entries.leaves]
    count = _length(sequences, entries.labels, length)
    initial = [view_of(leaf, runtime) for leaf in carry.leaves]
    y_skeleton = None

    def step(state: Sequence[View], given: Sequence[View]) -> list[View]:
        nonlocal y_skeleton
        arguments = filled((carry.skeleton, entries.skeleton), map(Matrix, [*state, *given]))
        pair = watch.run(fn, *arguments)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ArgumentError("The function of a scan must return a pair (carry, y).")
        following = matching(carry.skeleton, pair[0], "The next carry")
        ys, _, y_skeleton = flattened(pair[1], "y")
        views = [
            _beside(new, old.layout, runtime) for new, old in zip(following, state, strict=True)
        ]
        return views + [view_of(y, runtime) for y in ys]

    while True:
        watch = Watch("The scan", [("fn", fn)])
        recorder = counted.ScanRecorder(runtime, step, initial, sequences, count, is_reversed)
        watch.check_replayed(recorder.body.recording, is_loop=True)
        if not _widen_numbers(carry, initial, recorder.body.transcript.results):
            break
    ys = recorder.record()
    return filled(carry.skeleton, map(Matrix, recorder.carry)), filled(y_skeleton, map(Matrix, ys))


def _length(sequences: Sequence[View], labels: Sequence[str], given: Any) -> int:
    length = None if given is None else integer(given, "length", 0)
    for view, label in zip(sequences, labels, strict=True):
        shape = view.layout.shape
        if not shape or length not in (None, shape[0]):
            expected = "an axis" if length is None else f"{length} entries"
            raise ShapeError(f"{label} must have {expected} to scan over; its shape is {shape}.")
        length = shape[0]
    if length is None:
        raise ArgumentError("scan needs xs or a length.")
    return length


def _beside(leaf: Any, partner: Layout, runtime: Runtime) -> View:
    """Return a leaf's view. A Python number takes its partner's type, if that is of its kind."""
    is_number = type(leaf) in DEFAULT_TYPES
    dtype = result_type([partner.dtype], [type(leaf)], runtime.default_float) if is_number else None
    return view_of(leaf, runtime, dtype)


def _widen_numbers(carry: Flattened, initial: list[View], results: Sequence[Region]) -> bool:
    """Check the next carry. If a Python number must change its type, convert it and return True."""
    has_changed = False
    for number, (leaf, label, (_, after)) in enumerate(zip(*carry[:2], results, strict=False)):
        before = initial[number].layout
        if after.shape != before.shape:
            raise ShapeError(f"{label} changed from the shape {before.shape} to {after.shape}.")
        if after.dtype != before.dtype and type(leaf) in DEFAULT_TYPES:
            initial[number] = _beside(leaf, after, initial[number].runtime)
            carry.leaves[number], has_changed = None, True  # each changes only once
        elif after.dtype != before.dtype and not has_changed:
            raise DTypeError(f"{label} changed from {before.dtype} to {after.dtype}.")
    return has_changed


def cond(
    predicate: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any
) -> Any:
    """Run one of two functions, chosen on the device. The other one does no work.

    Both are called once, to record what they do. Unlike Python's ``if``, this does not wait for
    the predicate, so it can be captured.

    Parameters
    ----------
    predicate
        A 0-d matrix, which is true if it is not zero. With a Python bool, only one function is
        called.
    if_true, if_false
        Functions of the operands, whose results have the same structure, shapes and types. They
        may write in place.
    *operands
        What to pass to the function.

    Returns
    -------
    object
        The result of the one that ran, in new matrices.

    Raises
    ------
    ShapeError, DTypeError
        If the results are not alike.
    StateError
        If a function does what the body of a `while_loop` may not.

    Examples
    --------
    >>> x = cl.asarray([3.0, 4.0])
    >>> cl.cond(x.sum() > 5, lambda x: x / 2, lambda x: x * 2, x).tolist()
    [1.5, 2.0]
    """
    for branch in (if_true, if_false):
        check_callable(branch, "cond")
    if type(predicate) in (bool, int, float) or isinstance(predicate, np.number | np.bool_):
        return (if_true if predicate else if_false)(*operands)
    if not is_array(predicate):
        raise DTypeError(f"The predicate is a 0-d matrix or a bool; got {predicate!r:.60}.")
    runtime = runtime_among([predicate, *flattened(operands, "", is_array).leaves])
    test = view_of(predicate, runtime)
    if test.layout.shape:
        raise ShapeError(f"The predicate must be 0-d; its shape is {test.layout.shape}.")
    first = _Branch(runtime, "if_true", if_true, operands, None)
    second = _Branch(runtime, "if_false", if_false, operands, first.skeleton)
    pairs = zip(first.labels, first.leaves, second.leaves, strict=True)
    layouts = [_common_layout(*pair, runtime) for pair in pairs]
    results = counted.cond(test, layouts, first.record, second.record)
    return filled(first.skeleton, map(like, results, first.are_scalars))


class _Branch:
    """A branch that has been written down. `leaves` has each result's layout, or its Python number.

    The result must be like `skeleton`, unless this is the first branch.
    """

    def __init__(
        self, runtime: Runtime, name: str, function: Any, operands: Sequence[Any], skeleton: Any
    ) -> None:
        watch = Watch("The cond", [(name, function), ("operands", operands)])
        self._runtime = runtime

        def run() -> list[View]:
            result = watch.run(function, *operands)
            found, self.labels, self.skeleton = flattened(result, "The result")
            if name == "if_false":
                found = matching(skeleton, result, "The result of if_false")
            given = [x if type(x) in DEFAULT_TYPES else view_of(x, runtime) for x in found]
            self.leaves = [x.layout if isinstance(x, View) else x for x in given]
            self.are_scalars = [not isinstance(x, View) or is_scalar(x) for x in given]
            return [x for x in given if isinstance(x, View)]

        self._body: Transcribed = transcribe(runtime, run, counted.IN_BRANCH)
        watch.check_replayed(self._body.recording, is_loop=True)

    def record(self) -> list[Any]:
        """Record the branch, and return its results as views and numbers."""
        views = iter(self._body.replay(self._runtime))
        return [next(views) if isinstance(x, Layout) else x for x in self.leaves]


def _common_layout(label: str, first: Any, second: Any, runtime: Runtime) -> Layout:
    """Return the shape and type of a result. A Python number takes the other branch's type."""
    layouts = [x for x in (first, second) if isinstance(x, Layout)]
    shapes = [x.shape if isinstance(x, Layout) else () for x in (first, second)]
    if shapes[0] != shapes[1]:
        raise ShapeError(f"{label} has the shape {shapes[0]} if true, but {shapes[1]} if false.")
    if len({layout.dtype for layout in layouts}) > 1:
        raise DTypeError(f"{label} is {first.dtype} if true, but {second.dtype} if false.")
    numbers = [type(x) for x in (first, second) if not isinstance(x, Layout)]
    dtype = result_type([layout.dtype for layout in layouts], numbers, runtime.default_float)
    return contiguous(dtype, shapes[0])
