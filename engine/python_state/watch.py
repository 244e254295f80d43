"""Watches Python state while a function is recorded, since a replay runs none of its Python.

| Under | What the function could read | What it changed |
|---|---|---|
| `jit` | Guards each later call | Is redone by a new trace. Storing a new matrix is refused |
| A capture | Stays as it was | State that a replay could not carry on is refused |
| A loop | Stays as it was | The same, and Python's numbers and arrays too |

All three refuse a draw from the host's random generators.
"""

from collections.abc import Callable
from random import SystemRandom
from typing import Any, NoReturn, TypeVar

from cuelist.engine.errors import StateError
from cuelist.engine.python_state.code_names import ANY_ITEM, CALLED_BARE
from cuelist.engine.python_state.host_inputs import (
    Listener,
    generator_state,
    global_generators,
    has_other_user_threads,
    iterator_state,
)
from cuelist.engine.python_state.places import MISSING, Change, Guards, HostArray, is_same
from cuelist.engine.python_state.reachable import ReachableState
from cuelist.engine.runtime.recording import Recording
from cuelist.engine.runtime.storage import BufferView

Result = TypeVar("Result")


class Watch:
    """Compares the Python state before and after one recording of a function.

    Make it before the function runs, and call the function through `run`. Then call `check_trace`
    for `jit`, or `check_replayed` for a capture or a loop.

    `who` starts the error messages. `roots` are the functions and their arguments, each with a
    label. If `arrays` is False, the values of NumPy arrays are not compared.
    """

    def __init__(self, who: str, roots: list[tuple[str, Any]], *, arrays: bool = True) -> None:
        self._who = who
        self._state = state = ReachableState(roots)
        watched = [HostArray(*pair) for pair in state.arrays] if arrays else []
        self.guards = Guards(state.variables, state.collections, watched)
        self._names = {*state.uses, *state.library_names}
        if any(isinstance(generator, SystemRandom) for _, generator in state.generators):
            self._names.add("SystemRandom")
        self._listener = Listener(self._names)
        generators = global_generators() + state.generators
        self._generators = [(*pair, generator_state(pair[1])) for pair in generators]
        self._iterators = [(*pair, iterator_state(pair[1])) for pair in state.iterators]
        self._changes: list[Change] = []
        self._unknown = state.unknown

    def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        with self._listener.listening():
            return function(*arguments)

    def check_trace(self, recording: Recording) -> str:
        """Returns what keeps the trace from serving later calls, or "" if nothing does."""
        self._finish()
        for change in self._changes:
            if any(
                view.buffer.restriction is recording.restriction for view in _views_in(change.new)
            ):
                self.refuse(
                    f"stores a matrix in {change.label}, which later calls would not do. Return "
                    f"the matrix, or make {change.label} outside and write it in place: "
                    f"`{change.label} += ...` or `{change.label}[...] = ...`."
                )
        changed = self._changes[0].label if self._changes else ""
        return changed or self._listener.clock or self._listener.file or self._unknown

    def check_replayed(self, recording: Recording, *, is_loop: bool = False) -> None:
        """Refuses the changes that a capture's replays, or a loop's later steps, would not make."""
        self._finish()
        repeat = "later steps" if is_loop else "a replay"
        for label, iterator, before in self._iterators:
            if not is_same(before, iterator_state(iterator)):
                self.refuse(
                    f"advances the iterator {label}, which {repeat} would not do. Take the values "
                    "outside, and copy them into a matrix that the function reads."
                )
        if is_loop and self._listener.clock:
            self.refuse(f"reads {self._listener.clock} only once. Bound the loop with max_steps.")
        read = {b for step, buffers, _ in recording.entries for b in buffers[: len(step.reads)]}
        for change in filter(self._is_own, self._changes):
            label = change.label
            if self._carries_matrix(change, read):
                self.refuse(
                    f"rebinds {label}, but {repeat} would start from the old {label} again. Make "
                    f"it outside, with cl.zeros or the like, and write it in place: `{label} += 1` "
                    f"or `{label}[...] = ...`, not `{label} = {label} + 1`. An element or a "
                    "reduction is a scalar, which `+=` rebinds: wrap it in cl.asarray first."
                )
            if is_loop and self._carries_python_value(change):
                self.refuse(
                    f"changes {label}, which later steps would not do: its Python runs once. Make "
                    "it a matrix in the loop's state."
                )

    def undo(self) -> bool:
        """Puts back what the function changed. Returns whether all of it could be put back."""
        for change in filter(self._is_own, self._changes):
            if change.undo:
                change.undo()
        return not self._iterators and all(change.undo for change in self._changes)

    def refuse(self, message: str) -> NoReturn:
        self.undo()
        raise StateError(f"{self._who} {message}")

    def _finish(self) -> None:
        if not self.guards.hold():
            self._changes = self.guards.changes()
        if source := self._drawn_from():
            self.refuse(
                f"draws from {source} on the host, which would give the same values for ever. Use "
                "cl.random, which draws anew each time, or draw outside."
            )

    def _drawn_from(self) -> str:
        """Names the host's random generator that the function drew from, or returns ""."""
        reached = [generator for _, generator in self._state.generators]
        for label, generator, before in self._generators:
            if generator_state(generator) != before:
                is_named = generator in reached or label in self._state.library_names
                if is_named or not has_other_user_threads():
                    return label
                self._unknown = label  # either a library drew for us, or another thread did
        # RandomState(seed) and deepcopy of a generator read entropy too, but then overwrite it.
        is_discarded = not self._names.isdisjoint(["RandomState", "deepcopy"])
        if is_discarded and CALLED_BARE not in self._state.uses.get("RandomState", ()):
            return ""
        return self._listener.entropy

    def _is_own(self, change: Change) -> bool:
        """Whether the function can have made this change.

        If none of its code assigns the name, then another thread has changed it.
        """
        state, name = self._state, change.name
        is_new = change.old is MISSING
        return not name.isidentifier() or name in state.stored or state.every_attribute or is_new

    def _is_read(self, change: Change) -> bool:
        state, name = self._state, change.name
        return not name.isidentifier() or name in state.uses or state.every_attribute

    def _reads_before_assigning(self, change: Change) -> int:
        names = (change.name, ANY_ITEM) if change.name.startswith("[") else (change.name,)
        return max([count for name, count in self._state.updated if name in names], default=0)

    def _carries_matrix(self, change: Change, read: set[Any]) -> bool:
        """Whether running the function again would read another matrix than this run did."""
        old, new = _views_in(change.old), _views_in(change.new)
        if not old:
            # The name held no matrix before, as with `total = 0` outside and `total = total + x`
            # inside. A cache that starts as None and is filled on first use is harmless. It is read
            # once before it is assigned, to test it, so there only a second read counts.
            needed = 2 if change.old is None or change.old is MISSING else 1
            return bool(new) and self._reads_before_assigning(change) >= needed
        following = new + [None] * len(old)
        return self._is_read(change) and any(
            before.buffer in read and not (after and before.coincides(after))
            for before, after in zip(old, following, strict=False)
        )

    def _carries_python_value(self, change: Change) -> bool:
        """Whether a second run of a loop's body would read a Python value that this run changed."""
        if change.old is change.new or change.new is MISSING:  # an array's values, or a `pop`
            return True
        if change.old is MISSING or _views_in(change.new):
            return False
        if change.name.isidentifier():
            return self._is_read(change)
        return self._reads_before_assigning(change) > 0


def _views_in(value: Any) -> list[BufferView]:
    """Returns the views of all the matrices that can be reached from a value."""
    return ReachableState([("", value)], every_attribute=True).views
