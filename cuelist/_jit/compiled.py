"""`cl.jit`: finds or makes the trace that serves a call, and binds it to the call's matrices.

A call is split into its matrices and all that lies around them. The layouts of the former and the
values of the latter are its signature. For each signature a function keeps a few traces, each with
guards on the Python state that it read. The first trace whose guards hold is launched. If there is
none, the function is run on placeholders to record a new one.
"""

import warnings
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import update_wrapper
from pkgutil import resolve_name
from threading import RLock
from types import MethodType
from typing import Any, TypeAlias

import numpy as np

from cuelist._array import dlpack
from cuelist._array.matrix import Matrix
from cuelist._array.operands import runtime_among, snapshot
from cuelist._jit.arguments import by_name, first_difference, labelled
from cuelist._jit.signature import Placement, placement
from cuelist._jit.trace import Scratch, Trace
from cuelist._jit.trees import flatten, is_array, map_arrays, with_leaves
from cuelist.engine.errors import ArgumentError, DTypeError, StateError
from cuelist.engine.plan import PlanView
from cuelist.engine.python_state.places import PLAIN_TYPES, Guards, is_same
from cuelist.engine.python_state.watch import Watch
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.ops.transforms.writes import WriteWatcher

# A function keeps up to MAX_TRACES. While they hold more than MAX_TRACED_OPERATIONS together, the
# oldest are dropped, but only down to FEWEST_TRACES.
FEWEST_TRACES, MAX_TRACES, MAX_TRACED_OPERATIONS = 32, 512, 1 << 16
MAX_VARIANTS = 4  # traces of one signature, for different Python state
TRACES_BEFORE_WARNING = 9

# One argument, as the structure around its matrices and the layouts of those matrices.
Described: TypeAlias = tuple[Hashable, Hashable]
# The traces of one signature, each with the Python state that it rests on. The newest is first.
Variants: TypeAlias = list[tuple[Guards, Trace]]


def jit(function: Callable[..., Any], /) -> "CompiledFunction":
    """Compile a function of matrices, so that a call launches fused kernels and skips its Python.

    The first call traces the function: it runs it once to record its operations, and compiles
    those into a plan. Later calls bind that plan to their own matrices, with no copy. A call means
    the same as calling the function, and does not wait. Its results are new matrices, writes to
    arguments and to outer matrices take effect, and random values are drawn anew.

    Parameters
    ----------
    function : callable
        A function or a method. Its arguments and results may nest in tuples, lists, dicts,
        dataclasses and attrs classes. Arguments that are not arrays must be hashable. NumPy arrays
        are copied to the engine, and tensors on the engine's device are shared.

    Returns
    -------
    CompiledFunction
        Call it as you would call ``function``.

    Raises
    ------
    StateError
        At a call, if the function does what later calls could not repeat. That includes reading a
        matrix on the host, storing a new matrix under an outer name, changing a list, a dict or a
        NumPy array that it was passed, and drawing from NumPy's random generators.

    Notes
    -----
    The function is traced once for each signature: the shapes, strides, types and overlaps of its
    matrices, and the values of its other arguments. It is traced again when Python state that it
    reads has changed, such as a global or an attribute. So pass a number that keeps changing as a
    0-d matrix. A function that keeps being traced for new values warns once.

    Inside a capture, a loop, a gradient or another compiled function, the call is inlined.

    Examples
    --------
    >>> @cl.jit
    ... def scaled_norm(x, scale):
    ...     print("tracing")
    ...     return scale * cl.sum(x * x)
    >>> float(scaled_norm(cl.asarray([1.0, 2.0]), 10))
    tracing
    50.0
    >>> float(scaled_norm(cl.asarray([3.0, 4.0]), 10))  # the same signature
    250.0
    >>> float(scaled_norm(cl.asarray([3.0, 4.0]), 2))  # a new value of scale
    tracing
    50.0
    """
    if not callable(function):
        raise ArgumentError(f"jit takes a function; got {function!r:.60}.")
    return CompiledFunction(function)


class CompiledFunction:
    """A function that ``cl.jit`` has wrapped. It takes that function's arguments.

    Examples
    --------
    >>> double = cl.jit(lambda x: x * 2)
    >>> double(cl.arange(3)).tolist()
    [0, 2, 4]
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function, updated=())
        self._function = function
        self._name = getattr(function, "__qualname__", type(function).__name__)
        self._traces: dict[Hashable, Variants] = {}
        self._scratches: dict[Runtime, Scratch] = {}
        self._lock = RLock()
        self._trace_count = 0
        self._last_traced: dict[str, Described] = {}

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        """Start the function's work on these arguments, tracing it first if need be.

        Parameters
        ----------
        *arguments, **options
            The arguments of the wrapped function.

        Returns
        -------
        object
            What that function returns, with new matrices in it. The call does not wait for them.

        Examples
        --------
        >>> both = cl.jit(lambda x: {"low": x.min(), "high": x.max()})
        >>> int(both(cl.arange(5))["high"])
        4
        """
        runtime, views, structure, copied = _take_apart(arguments, options)
        runtime.require_usable()
        if runtime.scopes and (runtime.recording or runtime.scope.transforms):
            if not copied:
                return self._inlined(arguments, options, views)
            with runtime.transformed(watcher := WriteWatcher(runtime)):
                results = self._inlined(arguments, options, views)
            lost = [number for number in copied if views[number].buffer in watcher.written]
            self._require_kept(arguments, options, lost)
            return results
        trace, watch = self._trace(runtime, views, structure, arguments, options)
        if copied and (lost := [number for number in copied if number in trace.written]):
            if watch:
                watch.undo()
            self._require_kept(arguments, options, lost)
        if not trace.closes_over(views):
            return trace.call(views)
        # An argument overlaps a matrix that the function also finds by name. The trace takes them
        # to be separate, so the function runs again, inlined. Its changes to Python state must not
        # happen twice.
        if watch and not watch.undo():
            raise StateError(
                f"{self._name} changes an array or an iterator on the host, and takes a matrix "
                "that it also finds by name. Pass a copy of it, or make the change outside."
            )
        return self._inlined(arguments, options, views)

    def plan(self, /, *arguments: Any, **options: Any) -> PlanView:
        """Show what a call with these arguments would launch, without running it.

        Parameters
        ----------
        *arguments, **options
            The arguments of the call. The function is traced for them if it has not been yet.

        Returns
        -------
        PlanView
            An object with the reports of a ``Plan``: ``launches``, ``memory_bytes``, ``explain``,
            ``to_dot`` and ``to_svg``. It cannot be submitted or profiled.

        Examples
        --------
        >>> activate = cl.jit(lambda x: cl.relu(x * 2 + 1))
        >>> len(activate.plan(cl.ones(100)).launches)
        1
        """
        runtime, views, structure, _ = _take_apart(arguments, options)
        runtime.require_outside_capture("ask for a plan")
        trace, watch = self._trace(runtime, views, structure, arguments, options)
        if watch:
            watch.undo()
        return trace.plan

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickles by name if this was used as a decorator, and otherwise by its function."""
        with suppress(ImportError, AttributeError, ValueError):
            if resolve_name(f"{self.__module__}:{self._name}") is self:
                return str(self._name)
        return jit, (self._function,)

    def __repr__(self) -> str:
        return f"<cl.jit of {self._name}>"

    def _run(self, arguments: Any, options: Any, matrices: list[Matrix]) -> tuple[Any, str]:
        """Calls the function with `matrices` in place of the arrays among its arguments.

        Returns its results, and a message if it changed a list or a dict that it was passed. It
        gets copies of those, so the caller would never see that change.
        """
        given, kept = (with_leaves((arguments, options), iter(matrices)) for _ in range(2))
        results = self._function(*given[0], **given[1])
        if first_difference("", kept, given) is None:
            return results, ""
        before, after = (by_name(self._function, *pair) for pair in (kept, given))
        label = next(filter(None, [first_difference(n, before[n], after[n]) for n in before]))
        return results, (
            f"changes {label} in its argument, which the caller would not see. Return the new "
            f"value, or write a matrix in place: `{label} += ...` or `{label}[...] = ...`."
        )

    def _inlined(self, arguments: Any, options: Any, views: list[View]) -> Any:
        """Records the function's operations as an ordinary call would, with no trace."""
        results, refusal = self._run(arguments, options, list(map(Matrix, views)))
        if refusal:
            raise StateError(f"{self._name} {refusal}")
        return map_arrays(results, lambda x: x.copy() if isinstance(x, Matrix) else x)

    def _require_kept(self, arguments: Any, options: Any, lost: list[int]) -> None:
        """Raises if the function writes to an array that was copied in. `lost` numbers those."""
        if lost:
            leaves: list[Any] = []
            flatten((arguments, options), leaves)
            named = labelled(by_name(self._function, arguments, options))
            label = next(label for label, value in named if value is leaves[lost[0]])
            raise StateError(
                f"{self._name} writes to its argument {label}, an array that is copied to the "
                f"engine, so the write would be lost. Pass cl.asarray({label}) and keep that "
                "matrix, or return the new values."
            )

    def _trace(
        self, runtime: Runtime, views: list[View], structure: Hashable, arguments: Any, options: Any
    ) -> tuple[Trace, Watch | None]:
        """Finds or makes a trace that serves this call.

        A trace that cannot be reused, say because the function changed Python state, is returned
        with its watch, so that the caller can undo those changes. Any other comes with None.
        """
        key = runtime, structure, (places := placement(views))
        try:
            variants = self._traces.get(key) or []
        except TypeError:
            raise self._unhashable(arguments, options) from None
        for guards, trace in variants:
            if guards.hold():
                return trace, None
        with self._lock:
            # Another thread may have just made it, or a number may be an equal but new object.
            variants = self._traces.get(key) or []
            for guards, trace in variants:
                if guards.hold(is_same):
                    return trace, None
            changes = [guards.changes() for guards, _ in variants]
            cause = changes[0][0].label if changes and changes[0] else ""
            why = f"{self._name} has " + (f"a new value in {cause}" if cause else "a new signature")
            trace, watch, unsettled = self._record(runtime, places, why, arguments, options)
            # Keep an older trace only if plain values outdated it: a flag such as `training` may
            # get its old value back. A trace that holds replaced matrices would only waste memory.
            kept = [
                variant
                for variant, changed in zip(variants, changes, strict=True)
                if all(type(change.old) in PLAIN_TYPES for change in changed)
            ]
            if not unsettled:
                kept.insert(0, (watch.guards, trace))
            traces = {k: v for k, v in self._traces.items() if k != key and _is_open(v)}
            self._traces = _latest(traces | {key: kept[:MAX_VARIANTS]} if kept else traces)
            self._count_trace(arguments, options, unsettled or cause)
        return trace, watch if unsettled else None

    def _record(
        self, runtime: Runtime, places: Placement, why: str, arguments: Any, options: Any
    ) -> tuple[Trace, Watch, str]:
        """Traces the function while watching Python state.

        The last result names what keeps the trace from serving later calls, or is empty.
        """
        named = labelled(by_name(self._function, arguments, options))
        roots = [(label, value) for label, value in named if not is_array(value)]
        # The first copy of a record makes Python add `__slotnames__` to its class. That must not
        # look like a change that the function made, so a copy is made before the watch begins.
        map_arrays((arguments, options), lambda array: array)
        watch = Watch(self._name, [(self._name, self._function), *roots])
        unsettled = ""

        def run(matrices: list[Matrix]) -> Any:
            nonlocal unsettled
            results, refusal = watch.run(self._run, arguments, options, matrices)
            assert runtime.recording
            unsettled = watch.check_trace(runtime.recording)
            if refusal:
                watch.refuse(refusal)
            return results

        if runtime not in self._scratches:
            self._scratches = {r: s for r, s in self._scratches.items() if not r.is_closed}
            self._scratches[runtime], self._trace_count = Scratch(), 0
        trace = Trace(runtime, run, places, self._scratches[runtime], why)
        return trace, watch, unsettled

    def _count_trace(self, arguments: Any, options: Any, state: str) -> None:
        """Counts a new trace, and warns once if values keep causing new ones.

        `state` names the Python state that caused this one, or is empty.
        """
        before, self._last_traced = self._last_traced, self._described(arguments, options)
        changed = [name for name, now in self._last_traced.items() if before.get(name) != now]
        # A trace for new sizes alone does not count, since sizes share their planning and kernels.
        if changed and before.keys() == self._last_traced.keys():
            changed = [name for name in changed if before[name][0] != self._last_traced[name][0]]
            if not changed and not state:
                return
        self._trace_count += 1
        if self._trace_count == TRACES_BEFORE_WARNING:
            cause = state or (f"the argument {', '.join(changed)}" if changed else "an overlap")
            warnings.warn(
                f"{self._name} has been traced {TRACES_BEFORE_WARNING} times, since {cause} keeps "
                "changing. Pass a number that changes as a 0-d matrix.",
                RuntimeWarning,
                stacklevel=4,
            )

    def _described(self, arguments: Any, options: Any) -> dict[str, Described]:
        described: dict[str, Described] = {}
        for name, value in by_name(self._function, arguments, options).items():
            leaves: list[Any] = []
            structure = flatten(value, leaves)
            layouts = [
                x._view.layout[:3] if isinstance(x, Matrix) else (x.dtype, x.shape) for x in leaves
            ]
            described[name] = structure, tuple(layouts)
        return described

    def _unhashable(self, arguments: Any, options: Any) -> DTypeError:
        names = []
        for name, description in self._described(arguments, options).items():
            try:
                hash(description)
            except TypeError:
                names.append(name)
        return DTypeError(
            f"The argument {', '.join(names)} of {self._name} is part of its signature, so it must "
            "be hashable, or a tuple, list, dict or dataclass of such values and matrices."
        )


class _Method:
    """A compiled function bound to an instance. Unlike Python's own, it also binds `plan`."""

    def __init__(self, compiled: CompiledFunction, instance: Any) -> None:
        self.__func__, self.__self__ = compiled, instance
        self.plan = MethodType(compiled.plan, instance)

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        return self.__func__(self.__self__, *arguments, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Method, (self.__func__, self.__self__)


def _is_open(variants: Variants) -> bool:
    return not variants[0][1].runtime.is_closed


def _latest(traces: dict[Hashable, Variants]) -> dict[Hashable, Variants]:
    """Drops the oldest signatures until the traces fit the limits at the top of this module."""
    sizes = [trace.operation_count for variants in traces.values() for _, trace in variants]
    count, operations = len(sizes), sum(sizes)
    while count > (MAX_TRACES if operations <= MAX_TRACED_OPERATIONS else FEWEST_TRACES):
        for _, trace in traces.pop(next(iter(traces))):
            count, operations = count - 1, operations - trace.operation_count
    return traces


def _take_apart(
    arguments: tuple[Any, ...], options: dict[str, Any]
) -> tuple[Runtime, list[View], Hashable, Sequence[int]]:
    """Splits a call's arguments into their arrays and the rest.

    Returns the engine's runtime, a view for each array, a hashable description of the rest, and
    the positions of the arrays that had to be copied to the device.
    """
    views = [value._view for value in arguments if type(value) is Matrix]
    if views and len(views) == len(arguments) and not options:
        return views[0].runtime, views, None, ()
    leaves: list[Any] = []
    structure = flatten((arguments, options), leaves)
    runtime, views, copied = runtime_among(leaves), [], []
    for leaf in leaves:
        if isinstance(leaf, Matrix):
            views.append(leaf._view)
        elif isinstance(leaf, np.ndarray) or dlpack.place_of(leaf) != runtime.device.dlpack_device:
            copied.append(len(views))
            views.append(snapshot(leaf, runtime))
        else:
            views.append(dlpack.share(leaf, runtime))
    return runtime, views, structure, copied
