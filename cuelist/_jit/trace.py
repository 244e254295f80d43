"""Compiles a `jit` function for one signature, and runs the result on each call's arguments.

It takes the function and the `Placement` of its matrices. The function is called once, on
placeholders, and what it records becomes a `Routine`. The routine's parameters are the arguments'
buffers and then the results' buffers. Each call allocates new results, and passes the addresses.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from cuelist._array.matrix import Matrix
from cuelist._jit.signature import Placement
from cuelist._jit.trees import holds, is_opened, map_arrays
from cuelist.engine.plan import PlanView
from cuelist.engine.runtime.binding import Entry
from cuelist.engine.runtime.overlaps import overlapping_runs
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.engine.runtime.storage import Buffer, Restriction
from cuelist.ops.elementwise.numpy_scalars import as_array, is_scalar

_ESCAPED = "This matrix was made while a cl.jit function was traced. Return it from the function."


def written_buffers(entries: Sequence[Entry]) -> set[Buffer]:
    return {buffer for step, buffers, _ in entries for buffer in buffers[len(step.reads) :]}


def _is_opened_result(restriction: Restriction, tree: Any) -> bool:
    """Whether to look into a result: as into an argument, or since it has matrices of the trace."""
    return is_opened(tree) or holds(
        tree, lambda leaf: isinstance(leaf, Matrix) and leaf._view.buffer.restriction is restriction
    )


class Scratch:
    """The arena that all the traces of one function share. It grows to fit the largest."""

    def __init__(self) -> None:
        self.buffer = Buffer(0)


class Trace:
    """A function that is compiled for one placement of its arguments.

    `written` has the numbers of the arguments that it changes in place.
    """

    def __init__(
        self,
        runtime: Runtime,
        function: Callable[[list[Matrix]], Any],
        places: Placement,
        scratch: Scratch,
        why: str,
    ) -> None:
        self.runtime, self.scratch = runtime, scratch
        # Arguments that overlap share a parameter. For each parameter, this has the number of the
        # argument that represents it, and that argument's offset within it.
        self._parameters = [(n, x.offset) for n, (first, x, *_) in enumerate(places) if first == n]
        self._results: list[View] = []
        with runtime.record_apart(_ESCAPED) as recording:
            arguments: dict[int, View] = {}
            for first, _ in self._parameters:
                numbers = [n for n, place in enumerate(places) if place[0] == first]
                _, layouts, writable, _ = zip(*[places[n] for n in numbers], strict=True)
                arguments |= zip(numbers, runtime.new_parameter(layouts, writable), strict=True)
            for number, (_, layout, _, is_a_scalar) in enumerate(places):
                if is_a_scalar:  # `new_parameter` gives views with a base, and a scalar has none
                    arguments[number] = View(runtime, arguments[number].buffer, layout)
            parameters = [arguments[first].buffer for first, _ in self._parameters]

            def add_result(result: Any) -> Any:
                """Notes a result. One that the function did not make is copied, to be new too."""
                if isinstance(result, Matrix):
                    runtime.require_values(view := result._view)
                    if (
                        view.buffer.restriction is not recording.restriction
                        or view.buffer in parameters
                    ):
                        result = result.copy()
                    self._results.append(result._view)
                return result

            self._opens = partial(_is_opened_result, recording.restriction)
            returned = function([Matrix(arguments[n]) for n in sorted(arguments)])
            self._tree = map_arrays(returned, add_result, self._opens)
            del returned
        made = list(dict.fromkeys(view.buffer for view in self._results))
        self._result_sizes = [buffer.nbytes for buffer in made]
        self._result_buffers = [made.index(view.buffer) for view in self._results]
        self._routine = runtime.compile(recording, parameters + made, why)
        written = written_buffers(recording.entries)
        self.written = {number for number, view in arguments.items() if view.buffer in written}
        self.operation_count = len(recording.lines)
        self._closed_over = set(self._routine.own_buffers)
        self._outer_views = [view for view in recording.borrowed.values() if isinstance(view, View)]
        self._imports = [buffer for buffer in self._closed_over if buffer.is_imported]
        self.plan = PlanView(runtime, self._routine.schedule, recording.lines)

    def closes_over(self, views: Sequence[View]) -> bool:
        """Whether an argument shares memory with a matrix that the function uses from outside."""
        if self._closed_over and not self._closed_over.isdisjoint([view.buffer for view in views]):
            return True
        if not self._imports:
            return False
        given = [view.buffer for view in views if view.buffer.is_imported]
        runs = overlapping_runs(
            [(*b.byte_range, b in self._closed_over) for b in self._imports + given]
        )
        return any(True in owned and False in owned for _, owned in runs)

    def call(self, views: Sequence[View]) -> Any:
        """Starts one run on these arguments, and returns new matrices for its results."""
        runtime, scratch, routine = self.runtime, self.scratch, self._routine
        allocate = runtime.pool.allocate
        arena_bytes, addresses, made = routine.schedule.arena_bytes, [], []
        with runtime.lock:
            if runtime.pending.steps:
                runtime.flush()
            if runtime.scopes:
                runtime.check_other_threads([*views, *self._outer_views])
            for view in views:
                if view.buffer.restriction is not None or view.runtime is not runtime:
                    runtime.check_operand(view)
            for number, offset in self._parameters:
                view = views[number]
                start = view.buffer.address or allocate(view.buffer)
                addresses.append(start + view.layout.offset - offset)
            for nbytes in self._result_sizes:
                made.append(buffer := Buffer(nbytes))
                addresses.append(allocate(buffer))
            if arena_bytes > scratch.buffer.nbytes:
                scratch.buffer = Buffer(arena_bytes)
            arena = scratch.buffer.address or (arena_bytes and allocate(scratch.buffer))
            runnable, timeline = routine.bind(addresses, arena), runtime.timeline
            if timeline.must_log(runnable):
                self._log(views, made, runnable.may_fail)
            timeline.submit(runnable)
        if type(self._tree) is Matrix:  # the common case of `_wrap_results`
            traced = self._results[0]
            view = View(runtime, made[0], traced.layout, None, traced.writable)
            return Matrix(view if traced.base is None else as_array(view))
        return self._wrap_results(made)

    def _log(self, views: Sequence[View], made: list[Buffer], may_fail: bool) -> None:
        given = [views[number].buffer for number, _ in self._parameters]
        offsets = [views[number].layout.offset - offset for number, offset in self._parameters]
        self.runtime.timeline.log(self._routine.logged_run(may_fail, given + made, offsets))

    def _wrap_results(self, made: list[Buffer]) -> Any:
        """Returns what the traced call returned, with each matrix replaced by a view of `made`."""
        bases: dict[int, View] = {}
        results = []
        for traced, number in zip(self._results, self._result_buffers, strict=True):
            view = View(
                self.runtime, made[number], traced.layout, bases.get(number), traced.writable
            )
            base = bases.setdefault(number, view)
            results.append(
                Matrix(base if is_scalar(traced) and is_scalar(base) else as_array(view))
            )
        new = iter(results)
        return map_arrays(
            self._tree, lambda old: next(new) if isinstance(old, Matrix) else old, self._opens
        )
