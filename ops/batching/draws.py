"""Random draws in a mapped function.

A draw from a stream that exists outside the function is made for the whole batch, so each example
gets values of its own. A generator that the function seeds itself gives all the same values. Both
are what a Python loop over the examples would do.

A gradient repeats a draw on a copy of the stream's state, and must get the same values again. So
each copy is traced back to the state that it came from.
"""

from collections.abc import Sequence
from weakref import WeakKeyDictionary, ref

from cuelist.engine import dtypes
from cuelist.engine.runtime.runtime import View
from cuelist.engine.runtime.storage import Buffer
from cuelist.ops.batching.batch import Batch
from cuelist.ops.batching.step import MappedStep, one_by_one
from cuelist.ops.elementwise.record import assign
from cuelist.ops.random.operation import Draw
from cuelist.ops.random.permutation import Permutation
from cuelist.ops.random.record import draw_integers
from cuelist.ops.random.rejection import RejectionDraw
from cuelist.ops.sort.order import Order
from cuelist.ops.sort.record import sort

DRAWS = (Draw, Permutation, RejectionDraw)
MAX_SORTED_KEYS = 1 << 24

REPEATED_APART = (
    "A gradient inside vmap cannot repeat a random draw in a loop or a cond whose condition is "
    "mapped. Draw the values before the loop or the cond."
)


class ExampleStreams:
    """Knows the states of the outer streams that a mapped function draws from, and their copies."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._states: set[ref[Buffer]] = set()
        self._origins: WeakKeyDictionary[Buffer, ref[Buffer]] = WeakKeyDictionary()

    def is_state(self, view: View) -> bool:
        return ref(view.buffer) in self._states

    def note_step(self, reads: Sequence[View], writes: Sequence[View]) -> None:
        """Trace copies of a state. A step that moves values has their source as its first read."""
        if reads and writes and reads[0].layout.dtype == writes[0].layout.dtype == dtypes.int64:
            self._origins[writes[0].buffer] = self._origin_of(reads[0])

    def differs_by_example(self, state: View) -> bool:
        """Note a draw from `state`, and return whether to make it for the whole batch."""
        batch = self._batch
        if state.buffer not in batch.locals and not batch.is_mapped(state):
            self._states.add(ref(state.buffer))
        is_outer = self._origin_of(state) in self._states
        if is_outer and batch.is_mapped(state):
            raise batch.refusal(REPEATED_APART)
        return is_outer

    def _origin_of(self, view: View) -> ref[Buffer]:
        return self._origins.get(view.buffer, ref(view.buffer))


def draw_for_all(mapped: MappedStep) -> None:
    operation, state, (result,) = mapped.step.operation, mapped.shared(0), mapped.writes
    if not isinstance(operation, Permutation):
        mapped.record_contiguous([state, *mapped.reads[1:]])
        return
    size, count = result.layout.shape
    if size * operation.length <= max(MAX_SORTED_KEYS, 4 * size * count):
        keys = draw_integers(state, 0, 2**64, (size, operation.length), dtypes.uint64)
        (order,) = sort(keys, 1, Order(), values=False, places=dtypes.int64)
        assign(result, order.with_layout(order.layout.narrow(1, 0, count)))
    else:  # a few of very many, where a key for each would not fit in memory
        states = draw_integers(state, 0, 2**62, (size, 2), dtypes.int64)
        one_by_one(mapped._replace(reads=[states]))
