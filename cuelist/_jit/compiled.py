"""`cl.jit`."""

import inspect
import warnings
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial, update_wrapper
from pkgutil import resolve_name
from threading import RLock
from types import MethodType
from typing import Any, TypeAlias

import numpy as np

from cuelist._array import dlpack
from cuelist._array.matrix import Matrix
from cuelist._array.operands import runtime_among, snapshot
from cuelist._jit.signature import outer_names, placement
from cuelist._jit.trace import Scratch, Trace
from cuelist._jit.trees import flatten, map_arrays, with_leaves
from cuelist.engine.errors import ArgumentError, DTypeError
from cuelist.engine.plan import PlanView
from cuelist.engine.runtime.runtime import Runtime, View

FEWEST_TRACES, MAX_TRACES, MAX_TRACED_OPERATIONS = 32, 512, 1 << 16
TRACES_BEFORE_WARNING = 9

# An argument without its matrices, and their layouts.
Described: TypeAlias = tuple[Hashable, Hashable]


def jit(function: Callable[..., Any], /) -> "Compiled":
    """Traces `function` once for each signature, and binds that plan to each call's matrices."""
    if not callable(function):
        raise ArgumentError(f"jit takes a function; got {function!r:.60}.")
    return Compiled(function)


class Compiled:
    """A function that `cl.jit` has wrapped."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function, updated=())
        self._function = function
        self._name = getattr(function, "__qualname__", type(function).__name__)
        self._traces: dict[Hashable, Trace] = {}
        self._lock = RLock()
        self._trace_count = 0
        self._last_traced: dict[str, Described] = {}

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        runtime, views, structure = _take_apart(arguments, options)
        runtime.require_usable()
        if not runtime.recording:
            trace = self._trace(runtime, views, structure, arguments, options)
            if not trace.closes_over(views):
                return trace.call(views)
        results = self._run(arguments, options, list(map(Matrix, views)))
        return map_arrays(results, lambda x: x.copy() if isinstance(x, Matrix) else x)

    def plan(self, /, *arguments: Any, **options: Any) -> PlanView:
        """What a call with these arguments launches. Nothing runs."""
        runtime, views, structure = _take_apart(arguments, options)
        runtime.require_outside_capture("ask for a plan")
        return self._trace(runtime, views, structure, arguments, options).plan

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Where it has taken its function's name, it is pickled by that."""
        with suppress(ImportError, AttributeError, ValueError):
            if resolve_name(f"{self.__module__}:{self._name}") is self:
                return str(self._name)
        return jit, (self._function,)

    def __repr__(self) -> str:
        return f"<cl.jit of {self._name}>"

    def _run(self, arguments: Any, options: Any, matrices: list[Matrix]) -> Any:
        arguments, options = with_leaves((arguments, options), iter(matrices))
        return self._function(*arguments, **options)

    def _trace(
        self, runtime: Runtime, views: list[View], structure: Hashable, arguments: Any, options: Any
    ) -> Trace:
        key = runtime, structure, (places := placement(views))
        try:
            trace = self._traces.get(key)
        except TypeError:
            raise self._unhashable(arguments, options) from None
        if trace and not (trace.outer_names and any(n.is_stale() for n in trace.outer_names)):
            return trace
        with self._lock:
            if self._traces.get(key, trace) is not trace:
                return self._traces[key]  # another thread has just made it
            alive = {k: t for k, t in self._traces.items() if not t.runtime.is_closed and k != key}
            if not any(known.runtime is runtime for known in self._traces.values()):
                self._trace_count = 0
            scratch = next((t.scratch for t in alive.values() if t.runtime is runtime), Scratch())
            why = f"{self._name} has " + ("a rebound outer name" if trace else "a new signature")
            trace = Trace(runtime, partial(self._run, arguments, options), places, scratch, why)
            trace.outer_names = outer_names(self._function, [*arguments, *options.values()])
            self._traces = _latest({**alive, key: trace})
            self._count_trace(arguments, options)
        return trace

    def _count_trace(self, arguments: Any, options: Any) -> None:
        before, self._last_traced = self._last_traced, self._described(arguments, options)
        changed = [name for name, now in self._last_traced.items() if before.get(name) != now]
        # Sizes that vary share their planning and their kernels. Other values never come again.
        if changed and before.keys() == self._last_traced.keys():
            changed = [name for name in changed if before[name][0] != self._last_traced[name][0]]
            if not changed:
                return
        self._trace_count += 1
        if self._trace_count == TRACES_BEFORE_WARNING:
            cause = (
                f"the argument {', '.join(changed)}" if changed else "an outer name or an overlap"
            )
            warnings.warn(
                f"{self._name} has been traced {TRACES_BEFORE_WARNING} times, since {cause} keeps "
                "changing. Pass a number that changes as a 0-d matrix.",
                RuntimeWarning,
                stacklevel=4,
            )

    def _described(self, arguments: Any, options: Any) -> dict[str, Described]:
        try:
            named = inspect.signature(self._function).bind(*arguments, **options).arguments
        except (TypeError, ValueError):
            named = {str(number): value for number, value in enumerate(arguments)} | options
        described: dict[str, Described] = {}
        for name, value in named.items():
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
            "be hashable, or a tuple, list or dict of such values and matrices."
        )


class _Method:
    def __init__(self, compiled: Compiled, instance: Any) -> None:
        self.__func__, self.__self__ = compiled, instance
        self.plan = MethodType(compiled.plan, instance)

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        return self.__func__(self.__self__, *arguments, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Method, (self.__func__, self.__self__)


def _latest(traces: dict[Hashable, Trace]) -> dict[Hashable, Trace]:
    """Without the oldest, as far as the bounds ask. A long function still keeps some."""
    operations = sum([trace.operation_count for trace in traces.values()])
    while len(traces) > (MAX_TRACES if operations <= MAX_TRACED_OPERATIONS else FEWEST_TRACES):
        operations -= traces.pop(next(iter(traces))).operation_count
    return traces


def _take_apart(
    arguments: tuple[Any, ...], options: dict[str, Any]
) -> tuple[Runtime, list[View], Hashable]:
    views = [value._view for value in arguments if type(value) is Matrix]
    if views and len(views) == len(arguments) and not options:
        return views[0].runtime, views, None
    leaves: list[Any] = []
    structure = flatten((arguments, options), leaves)
    runtime = runtime_among(leaves)
    return runtime, [_as_view(leaf, runtime) for leaf in leaves], structure


def _as_view(array: Any, runtime: Runtime) -> View:
    if isinstance(array, Matrix):
        return array._view
    if isinstance(array, np.ndarray) or dlpack.place_of(array) != runtime.device.dlpack_device:
        return snapshot(array, runtime)
    return dlpack.share(array, runtime)
