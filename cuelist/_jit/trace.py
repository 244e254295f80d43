"""One signature of a compiled function: its routine, and how a call is bound to that."""

from collections.abc import Callable, Sequence
from typing import Any

from cuelist._array.matrix import Matrix
from cuelist._jit.signature import Placement
from cuelist._jit.trees import map_arrays
from cuelist.engine.plan import PlanView
from cuelist.engine.runtime.binding import Entry
from cuelist.engine.runtime.overlaps import overlapping_runs
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.engine.runtime.storage import Buffer
from cuelist.ops.elementwise.numpy_scalars import as_array, is_scalar

_ESCAPED = "This matrix was made while a cl.jit function was traced. Return it from the function."


def written_buffers(entries: Sequence[Entry]) -> set[Buffer]:
    return {buffer for step, buffers, _ in entries for buffer in buffers[len(step.reads) :]}


class Scratch:
    """The one block that the temporaries of all a function's traces take turns in."""

    def __init__(self) -> None:
        self.buffer = Buffer(0)


class Trace:
    def __init__(
        self,
        runtime: Runtime,
        function: Callable[[list[Matrix]], Any],
        places: Placement,
        scratch: Scratch,
        why: str,
    ) -> None:
        self.runtime, self.scratch = runtime, scratch
        self._firsts = [(n, x.offset) for n, (first, x, *_) in enumerate(places) if first == n]
        self._results: list[View] = []
        with runtime.record_apart(_ESCAPED) as recording:
            arguments: dict[int, View] = {}
            for first, _ in self._firsts:
                numbers = [n for n, place in enumerate(places) if place[0] == first]
                _, layouts, writable, _ = zip(*[places[n] for n in numbers], strict=True)
                arguments |= zip(numbers, runtime.stand_ins(layouts, writable), strict=True)
            for number, (_, layout, _, is_a_scalar) in enumerate(places):
                if is_a_scalar:  # a stand-in is a view, which a scalar is not
                    arguments[number] = View(runtime, arguments[number].buffer, layout)
            parameters = [arguments[first].buffer for first, _ in self._firsts]

            def keep(result: Any) -> Any:
                if isinstance(result, Matrix):
                    runtime.require_values(view := result._view)
                    if view.buffer.gate is not recording.gate or view.buffer in parameters:
                        result = result.copy()
                    self._results.append(result._view)
                return result

            self._tree = map_arrays(
                function([Matrix(arguments[n]) for n in sorted(arguments)]), keep
            )
        made = list(dict.fromkeys(view.buffer for view in self._results))
        self._sizes = [buffer.nbytes for buffer in made]
        self._result_buffers = [made.index(view.buffer) for view in self._results]
        self._routine = runtime.compile(recording, parameters + made, why)
        written = written_buffers(recording.entries)
        self.written = {number for number, view in arguments.items() if view.buffer in written}
        self.operation_count = len(recording.lines)
        self._own = set(self._routine.own)
        self._imports = [buffer for buffer in self._own if buffer.is_imported]
        self.plan = PlanView(runtime, self._routine.schedule, recording.lines)

    def closes_over(self, views: Sequence[View]) -> bool:
        """Whether an argument shares memory with a matrix that the function finds by itself."""
        if self._own and not self._own.isdisjoint([view.buffer for view in views]):
            return True
        if not self._imports:
            return False
        given = [view.buffer for view in views if view.buffer.is_imported]
        runs = overlapping_runs([(*b.addresses, b in self._own) for b in self._imports + given])
        return any(True in owned and False in owned for _, owned in runs)

    def call(self, views: Sequence[View]) -> Any:
        runtime, scratch, routine = self.runtime, self.scratch, self._routine
        fill = runtime.pool.fill
        arena_bytes, addresses, made = routine.schedule.arena_bytes, [], []
        with runtime.lock:
            if runtime.pending.steps:
                runtime.flush()
            for view in views:
                if view.buffer.gate is not None or view.runtime is not runtime:
                    runtime.admit(view)
            for number, offset in self._firsts:
                buffer, layout = views[number].buffer, views[number].layout
                addresses.append((buffer.address or fill(buffer)) + layout.offset - offset)
            for nbytes in self._sizes:
                made.append(buffer := Buffer(nbytes))
                addresses.append(fill(buffer))
            if arena_bytes > scratch.buffer.nbytes:
                scratch.buffer = Buffer(arena_bytes)
            arena = scratch.buffer.address or (arena_bytes and fill(scratch.buffer))
            runnable, timeline = routine.bind(addresses, arena), runtime.timeline
            if runnable.may_fail or timeline.failed_results.is_logging:
                given = [views[number].buffer for number, _ in self._firsts]
                shifts = [views[number].layout.offset - offset for number, offset in self._firsts]
                timeline.log(routine.run(runnable.may_fail, given + made, shifts))
            timeline.submit(runnable)
        if type(self._tree) is Matrix:
            model = self._results[0]
            view = View(runtime, made[0], model.layout, None, model.writable)
            return Matrix(view if model.base is None else as_array(view))
        return self._rebuilt(made)

    def _rebuilt(self, made: list[Buffer]) -> Any:
        bases: dict[int, View] = {}
        results = []
        for model, number in zip(self._results, self._result_buffers, strict=True):
            view = View(self.runtime, made[number], model.layout, bases.get(number), model.writable)
            base = bases.setdefault(number, view)
            results.append(Matrix(base if is_scalar(model) and is_scalar(base) else as_array(view)))
        new = iter(results)
        return map_arrays(self._tree, lambda old: next(new) if isinstance(old, Matrix) else old)
