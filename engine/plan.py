"""A captured program, compiled once and ready to replay."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NoReturn

from cuelist.engine.errors import NOT_PICKLABLE, ArgumentError, DTypeError, StateError
from cuelist.engine.inspection import dot, text
from cuelist.engine.inspection.report import LaunchInfo, PlanNode, kernels_of, outline
from cuelist.engine.ir.schedule import Schedule
from cuelist.engine.log import SourceLine
from cuelist.engine.python_state.watch import Watch
from cuelist.engine.runtime.replay import Replay
from cuelist.engine.runtime.runtime import Runtime

if TYPE_CHECKING:
    from cuelist.engine.inspection.profile import Profile

_STILL_CAPTURING = "This matrix belongs to a capture that another thread is still recording."
_FAILED = "This matrix was made in a capture that failed, so it has no values."


class PlanView:
    """The reports on a compiled program that need no run of it.

    `Plan` inherits them, and the `plan` method of a compiled function returns them alone.
    """

    def __init__(self, runtime: Runtime, schedule: Schedule, lines: list[SourceLine]) -> None:
        self._runtime, self._schedule, self._lines = runtime, schedule, lines

    def __reduce__(self) -> NoReturn:
        raise DTypeError(NOT_PICKLABLE)

    @property
    def launches(self) -> tuple[LaunchInfo, ...]:
        """The kernels that the plan launches, after fusion and in order.

        Those of a loop's body are listed once. Each launch has these attributes:

        ``name``
            The kernel's name, which is made from what was fused into it.
        ``route``, ``reason``
            For a matrix product, how it is computed and why that way. Otherwise they are empty.
        ``flops``, ``bytes``
            Its arithmetic, and the bytes that it reads and writes.
        ``file``, ``line``, ``source``
            Your line that recorded it. ``source`` joins the place and the text of that line.

        Examples
        --------
        >>> x = cl.ones(100)
        >>> plan = cl.current_engine().capture(lambda: cl.exp(x) * 2 + 1)
        >>> len(plan.launches)  # three operations have become one kernel
        1
        >>> plan.launches[0].bytes  # it reads 100 floats and writes 100
        800
        """
        return kernels_of(self._outline)

    @property
    def memory_bytes(self) -> int:
        """The size of the one block of memory that the plan's temporaries share.

        Examples
        --------
        >>> x = cl.ones(100)
        >>> plan = cl.current_engine().capture(lambda: x * 2 + 1)
        >>> plan.memory_bytes  # x * 2 is fused away, so it is never stored
        0
        """
        return self._schedule.arena_bytes

    def explain(self) -> str:
        """Describe the launches in a table.

        Returns
        -------
        str
            A row for each launch, with what it waits for, its work, its route and your line that
            recorded it. Notes below a row give its schedule, and why its results are stored.

        Examples
        --------
        >>> x = cl.ones(100)
        >>> plan = cl.current_engine().capture(lambda: x * 2 + 1)
        >>> plan.launches[0].name in plan.explain()
        True
        """
        return text.explanation(self._summary(), self._outline)

    def to_dot(self) -> str:
        """Describe the whole graph of launches in Graphviz's language.

        Returns
        -------
        str
            Text for the ``dot`` command.

        Examples
        --------
        >>> plan = cl.current_engine().capture(lambda: cl.ones(4) + 1)
        >>> plan.to_dot().split()[0]
        'digraph'
        """
        return dot.as_dot(self._outline)

    def to_svg(self) -> str:
        """Draw the graph of launches, as a notebook shows it. This needs no Graphviz.

        Returns
        -------
        str
            An SVG picture. That of a large plan is abridged; `to_dot` leaves nothing out.

        Examples
        --------
        >>> plan = cl.current_engine().capture(lambda: cl.ones(4) + 1)
        >>> plan.to_svg().startswith("<svg")
        True
        """
        from cuelist.engine.inspection.picture import as_svg  # late, to keep our import quick

        return as_svg(self._summary(), self._outline)

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def _repr_html_(self) -> str:
        """Notebooks show SVG output as an image. Only inline does it keep its tooltips."""
        return f'<div style="overflow-x: auto">{self.to_svg()}</div>'

    @cached_property
    def _outline(self) -> tuple[PlanNode, ...]:
        return outline(self._schedule, self._lines)

    def _summary(self) -> str:
        return text.summary(self._outline, self._runtime.device.label, self.memory_bytes)


class Plan(PlanView):
    """A captured program, compiled once and ready to replay. On a GPU it is a CUDA graph.

    ``Engine.capture`` makes a plan, and ``Engine.submit`` replays it. A ``with`` block closes it.

    Attributes
    ----------
    outputs
        Whatever the captured function returned. The matrices in it can be read once the plan has
        been submitted. Each replay overwrites them, so copy a value that you want to keep.

    Examples
    --------
    >>> engine = cl.current_engine()
    >>> x = cl.asarray([1.0, 2.0])
    >>> with engine.capture(lambda: x * 10) as plan:
    ...     engine.submit(plan).wait()
    >>> plan.outputs.tolist()
    [10.0, 20.0]
    """

    outputs: Any

    def __init__(self, runtime: Runtime, function: Callable[[], Any]) -> None:
        watch = Watch("The captured function", [("fn", function)], arrays=False)
        with runtime.record_apart(_STILL_CAPTURING) as recording:
            try:
                self.outputs = watch.run(function)
                watch.check_replayed(recording)
            finally:
                recording.restriction.reason = _FAILED
        if not recording.entries:
            raise StateError("The captured function recorded no operation on this engine.")
        with runtime.lock:
            runtime.require_usable()
            routine = runtime.compile(recording, [], "it is captured")
            self._replay = Replay(routine, recording.restriction, runtime.pool, runtime.timeline)
        super().__init__(runtime, self._replay.schedule, recording.lines)

    def profile(self) -> Profile:
        """Run the plan once, and time each of its launches.

        This submits the pending work first, and waits for the plan. It counts as a replay: state
        advances and outputs are written.

        Returns
        -------
        Profile
            A sequence of timed launches that prints as a table. A whole loop is one entry.

        Raises
        ------
        StateError
            Inside a capture, or if the plan or its engine is closed.

        Notes
        -----
        The launches run one at a time, so their total is longer than a replay, in which they
        overlap. To time a replay, use ``engine.submit(plan, timed=True)``.

        Examples
        --------
        >>> x = cl.ones(100)
        >>> plan = cl.current_engine().capture(lambda: x * 2 + 1)
        >>> slowest = max(plan.profile(), key=lambda launch: launch.elapsed_ms)
        >>> slowest.name == plan.launches[0].name
        True
        """
        from cuelist.engine.inspection.profile import Profile  # late, to keep our import quick

        runtime = self._runtime
        runtime.require_outside_capture("profile a plan")
        runtime.require_untransformed("profile a plan")
        with runtime.lock:
            runtime.require_usable()
            runnable = self._replay.runnable()
            runtime.flush()
            start, device_events = runnable.ready_timed()
            self._replay.start(start, runnable)
            event = runtime.timeline.end_submission()
        event.wait()
        times = [runtime.device.elapsed_ms(*pair) for pair in pairwise(device_events)]
        return Profile(runtime.device.label, self._outline, times)

    def close(self) -> None:
        """Free the plan's graph and the memory of its temporaries.

        The outputs keep their values, and replays in flight finish. Closing twice is harmless.

        Examples
        --------
        >>> engine = cl.current_engine()
        >>> plan = engine.capture(lambda: cl.ones(2) * 5)
        >>> event = engine.submit(plan)
        >>> plan.close()
        >>> plan.outputs.tolist()
        [5.0, 5.0]
        """
        with self._runtime.lock:
            self._replay.close()

    def __enter__(self) -> Plan:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = "" if self._replay.is_open else ", closed"
        count = text.launch_count(len(self.launches))
        return f"<Plan of {count} on {self._runtime.device.label}{state}>"


def replay_of(plan: Plan, runtime: Runtime) -> Replay:
    """Returns what `submit` starts for a plan, after checking that it belongs to this engine."""
    if not isinstance(plan, Plan) or plan._runtime is not runtime:
        runtime.require_usable()
        raise ArgumentError(f"submit takes a plan from this engine's capture(); got {plan!r}.")
    return plan._replay
