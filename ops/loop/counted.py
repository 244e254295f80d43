"""Records `scan` and `cond`, as loops whose number of turns is known or is at most one.

Their results have shapes that only the user's function knows, yet must be made before the loop. So
the function is first written down, and then replayed as the body.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from cuelist.engine import dtypes
from cuelist.engine.layout import Layout, contiguous
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.ops.checks import check_rank
from cuelist.ops.elementwise.record import Operand, apply, assign, convert, full
from cuelist.ops.indexing.record import put, take
from cuelist.ops.loop.record import advance, repeat
from cuelist.ops.transforms.transcript import transcribe

Branch: TypeAlias = Callable[[], Sequence[Operand]]  # records its work, and returns its results

IN_SCAN = "This matrix was made inside a scan. Pass it out through the carry, or as a result."
IN_BRANCH = "This matrix was made in a branch of cond. Return it from both branches."


class ScanRecorder:
    """One scan over the first axis of `xs`. `carry` is a copy of the initial one.

    Making it writes down `function`, which takes the carry and one entry of each of `xs`, and gives
    the next carry followed by the entries of the results. `record` then records the loop.
    """

    def __init__(
        self,
        runtime: Runtime,
        function: Callable[[Sequence[View], Sequence[View]], Sequence[View]],
        initial: Sequence[View],
        xs: Sequence[View],
        length: int,
        is_reversed: bool,
    ) -> None:
        runtime.require_values(*initial, *xs)
        self._runtime, self._length, self._is_reversed = runtime, length, is_reversed
        self.carry = carry = [convert(view) for view in initial]
        self._index = index = full(runtime, (), length - 1 if is_reversed else 0, dtypes.int64)
        self.body = transcribe(
            runtime, lambda: function(carry, [_entry(view, index) for view in xs]), IN_SCAN
        )

    def record(self) -> list[View]:
        """Record the loop, which leaves the last carry in `carry`. Return the stacked results."""
        runtime, length, index, count = self._runtime, self._length, self._index, len(self.carry)
        ys = [
            runtime.new_view(contiguous(layout.dtype, check_rank((length, *layout.shape))))
            for _, layout in self.body.transcript.results[count:]
        ]

        def turn() -> None:
            results = self.body.replay(runtime)
            for stacked, entry in zip(ys, results[count:], strict=True):
                if stacked.layout.size:
                    put(stacked, index, 0, entry)
            advance(self.carry, results[:count])
            apply("add", index, -1 if self._is_reversed else 1, out=index)
            apply("not_equal", index, -1 if self._is_reversed else length, out=goes_on)

        if length:
            goes_on = full(runtime, (), True, dtypes.boolean)
            repeat(goes_on, turn, length, is_counted=True)
        return ys


def _entry(view: View, index: View) -> View:
    """Return `view[index]`. That is a copy, so it is read-only: a write to it would be lost."""
    dtype, shape, _, _ = view.layout
    entry = take(view, index, 0) if shape[0] else full(view.runtime, shape[1:], 0, dtype)
    return entry.with_layout(entry.layout, writable=False) if shape[1:] else entry


def cond(
    predicate: View, layouts: Sequence[Layout], if_true: Branch, if_false: Branch
) -> list[View]:
    """Record one loop for each branch, of which just one takes a turn. Both give `layouts`."""
    results = list(map(predicate.runtime.new_view, layouts))
    # Both tests come first, since the first branch may write to the predicate.
    tests = convert(predicate, dtypes.boolean), apply("logical_not", predicate)

    def record_branch(is_due: View, branch: Branch) -> None:
        def turn() -> None:
            for result, value in zip(results, branch(), strict=True):
                assign(result, value)
            assign(is_due, False)

        repeat(is_due, turn, 1, is_counted=True)

    for test, branch in zip(tests, (if_true, if_false), strict=True):
        record_branch(test, branch)
    return results
