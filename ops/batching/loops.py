"""Loops in a mapped function. `scan` and each branch of `cond` are loops too.

First, all that the body may fill with mapped values in any turn is made mapped. If the condition is
still shared, the body is then simply replayed for the batch.

Otherwise the loop runs while any example goes on. In each turn, the examples that are done work on
a copy of the values of one that is not, and their results are dropped:

    goes on    False  True  True  False
    works on   1      1     2     1

So the body only ever sees values that it would see in a Python loop. An example that is done cannot
raise an error on the device, keep an inner loop running, or put a NaN into a gradient.
"""

from collections.abc import Callable, Iterable, Sequence

from cuelist.engine.runtime.runtime import View
from cuelist.ops.batching.batch import Batch
from cuelist.ops.batching.draws import DRAWS
from cuelist.ops.derivatives.tensor import Tensor
from cuelist.ops.elementwise.record import apply, assign, convert
from cuelist.ops.indexing.record import take
from cuelist.ops.loop.record import LoopConstruct, repeat
from cuelist.ops.reduce.record import reduce
from cuelist.ops.transforms.constructs import CustomGradient, Opaque
from cuelist.ops.transforms.transcript import Item, StepItem


def record_loop(
    batch: Batch, loop: LoopConstruct, operands: Sequence[View], replay: Callable[[], None]
) -> None:
    """Record the loop for the batch. `replay` records its body under the mapping transform."""
    _map_written_operands(batch, loop, operands)
    condition = operands[loop.condition]
    if not batch.is_mapped(condition):
        repeat(condition, replay, loop.limit, is_counted=loop.is_counted)
        return
    if not batch.size:
        return
    flags = Tensor(batch.lifted(condition)).sliced(1, 0, 1).view
    goes_on = reduce("any", flags, None, False)
    real = {view.buffer: batch.rows[view.buffer] for view in operands if batch.is_mapped(view)}
    written = {view.buffer for number, view in enumerate(operands) if loop.writes(number)}

    def turn() -> None:
        is_active = convert(flags)
        first = reduce("argmax", is_active, None, False)
        try:
            for buffer, rows in real.items():
                batch.rows[buffer] = apply("where", is_active, rows, take(rows, first, 0))
            replay()
            for buffer, rows in real.items():
                if buffer in written:
                    apply("where", is_active, batch.rows[buffer], rows, out=rows)
        finally:
            batch.rows.update(real)
        assign(goes_on, reduce("any", flags, None, False))

    repeat(goes_on, turn, loop.limit, is_counted=loop.is_counted)


def _map_written_operands(batch: Batch, loop: LoopConstruct, operands: Sequence[View]) -> None:
    """Operands that share a buffer become mapped together, so this repeats until none changes.

    One from outside the function stays as it is. The step that writes it is refused, at its line.
    """
    while True:
        wanted = _mapped_operands(loop, list(map(batch.is_mapped, operands)))
        new = [
            view
            for view, is_wanted in zip(operands, wanted, strict=True)
            if is_wanted and not batch.is_mapped(view) and view.buffer in batch.locals
        ]
        if not new:
            return
        for view in new:
            batch.make_mapped(view)


def _mapped_operands(loop: LoopConstruct, on_entry: Sequence[bool]) -> list[bool]:
    """Return which operands may hold mapped values after any number of turns."""
    slots = [number for number, use in enumerate(loop.body.slots) if use.is_external]
    mapped = {slot for slot, is_mapped in zip(slots, on_entry, strict=True) if is_mapped}
    known = -1
    while known < len(mapped):
        known = len(mapped)
        _spread(loop.body.items, mapped)
        if slots[loop.condition] in mapped:
            mapped.update([slot for number, slot in enumerate(slots) if loop.writes(number)])
    return [slot in mapped for slot in slots]


def _spread(items: Iterable[Item], mapped: set[int]) -> None:
    """Add to `mapped` the slots to which these items may write mapped values."""
    for item in items:
        if isinstance(item, StepItem):
            if isinstance(item.step.operation, DRAWS) or not mapped.isdisjoint(item.slots):
                mapped.update(item.slots[len(item.step.reads) :])
            continue
        construct, slots = item.construct, [slot for slot, _ in item.operands]
        results = [slot for slot, _ in item.results]
        _spread(item.items, mapped)
        if isinstance(construct, LoopConstruct):
            after = _mapped_operands(construct, [slot in mapped for slot in slots])
            mapped.update([slot for slot, is_mapped in zip(slots, after, strict=True) if is_mapped])
        elif isinstance(construct, CustomGradient):
            mapped.update(results[: construct.rule.output_count])
        elif isinstance(construct, Opaque) and not mapped.isdisjoint(slots):
            mapped.update(results)
