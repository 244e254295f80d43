"""The tape: follows which values vary with the arguments, and notes the steps that pass that on.

A view *varies* if it comes from an argument, which its tag shows, or if a step has written a value
that varies to its buffer. That is tracked for whole buffers, so it errs towards varying.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from weakref import ref

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.errors import StateError
from cuelist.engine.ir.operation import Step
from cuelist.engine.layout import Layout
from cuelist.engine.log import SourceLine
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.engine.runtime.storage import Buffer
from cuelist.engine.runtime.transforms import Transform
from cuelist.ops.custom.operation import UserLaunch
from cuelist.ops.derivatives.rule import CONSTANT, Backward, Rule
from cuelist.ops.derivatives.table import rule_for
from cuelist.ops.derivatives.tensor import Tensor
from cuelist.ops.gradients.saved import SavedValue, SavedValues
from cuelist.ops.gradients.shadows import ShadowKey, Shadows
from cuelist.ops.transforms.markers import StopGradient
from cuelist.ops.transforms.tags import Tag, tagged, tags_of

WAY_OUT = (
    "Pass the value through cl.stop_gradient if it is meant as a constant, or give this part a "
    "rule of your own with cl.custom_vjp."
)


def refusal(line: SourceLine, message: str) -> StateError:
    return StateError(f"{line.file}:{line.number}: {message}")


@frozen(eq=False)
class TapeNode(ABC):
    """Work on the tape. `reads` has None for each operand that needs no cotangent."""

    line: SourceLine
    reads: Sequence[ShadowKey | None]
    writes: Sequence[ShadowKey]

    @abstractmethod
    def pull_back(self, shadows: Shadows) -> None:
        """Take the cotangents of what it wrote, and add to those of what it read."""


@frozen(eq=False)
class StepNode(TapeNode):
    step: Step
    scalars: bytes
    rule: Rule
    saved: dict[int, SavedValue]

    def pull_back(self, shadows: Shadows) -> None:
        written = list(zip(self.writes, self.step.writes, strict=True))
        if self.rule.updates:
            ((key, layout),) = written
            for shadow in shadows.meeting(key.buffer, layout):
                self._apply_rule(shadows, [shadow.in_place(layout)], False)
            return
        cotangents, masks = zip(*[shadows.take(key.buffer, x) for key, x in written], strict=True)
        if any(self.reads) and any(g is not None for g in cotangents):
            self._apply_rule(shadows, cotangents, any(masks))

    def _apply_rule(
        self, shadows: Shadows, cotangents: Sequence[Tensor | None], is_masked: bool
    ) -> None:
        values = {number: Tensor(value.view) for number, value in self.saved.items()}
        wanted = [key is not None for key in self.reads]
        backward = Backward(self.step, self.scalars, wanted, values, cotangents, is_masked)
        found = self.rule.pull_back(backward)
        for key, layout, cotangent in zip(self.reads, self.step.reads, found, strict=False):
            if key and cotangent is not None:
                shadow = shadows.at(key)
                shadow.add(layout, cotangent)
                shadow.is_masked |= backward.is_masked and self.rule.keeps_mask


class Tape(Transform[View]):
    """The tape for steps. `pullback.ConstructTape` adds the constructs.

    While `keeps_nodes` is false, it only follows which values vary, as inside a checkpoint. While
    `custom_inputs` is not None, the user's own rule covers all that is done with those inputs.
    """

    def __init__(self, runtime: Runtime, *, keeps_nodes: bool = True) -> None:
        self.runtime, self.keeps_nodes = runtime, keeps_nodes
        self.custom_inputs: set[ShadowKey] | None = None
        self.nodes: list[TapeNode] = []
        self.saved = SavedValues()
        self._owner = object()  # of its tags. The tape itself would make a cycle of references
        self._tags: list[Tag] = []
        self._arguments: set[ref[Buffer]] = set()
        self._varying: set[ref[Buffer]] = set()
        self._written: set[ref[Buffer]] = set()
        self._imports: set[Buffer] = set()
        # What a `custom_vjp` computed from its inputs. The user's rule covers only its results.
        self._by_products: set[ref[Buffer]] = set()

    def track(self, view: View) -> View:
        """Return the view through which the function is to use an argument."""
        view, tag = tagged(view, self._owner)
        self._tags.append(tag)
        self._arguments.add(ref(view.buffer))
        return view

    @contextmanager
    def following(self) -> Iterator[None]:
        """Follow what this thread records, for the length of a `with` block. It serves once."""
        runtime, order = self.runtime, self.runtime.scope.derivative_order + 1
        try:
            with runtime.transformed(self), runtime.changed_scope(derivative_order=order):
                yield
        finally:
            for tag in self._tags:
                tag.is_open = False

    def sweep(self, shadows: Shadows, *, is_last: bool) -> None:
        """Run the backward pass. The last one drops each node when done, to free its values."""
        nodes = self.nodes if is_last else self.nodes.copy()
        self.saved.clear()
        with self.runtime.changed_scope(line=None):
            scope = self.runtime.scope
            while nodes:
                node = nodes.pop()
                scope.line = node.line
                node.pull_back(shadows)

    def key_of(self, view: View) -> ShadowKey:
        serial = next((tag.serial for tag in tags_of(view) if tag.owner is self._owner), None)
        return ShadowKey(ref(view.buffer), view.buffer.nbytes, serial)

    def varies(self, view: View, layout: Layout | None = None) -> bool:
        dtype, shape, _, _ = layout or view.layout
        if dtype not in dtypes.INEXACT or 0 in shape:
            return False
        buffer = ref(view.buffer)
        return buffer in self._varying or (
            buffer in self._arguments and self.key_of(view).tag is not None
        )

    def may_have_shadow(self, view: View) -> bool:
        return ref(view.buffer) in self._varying or ref(view.buffer) in self._arguments

    def has_varying(self, buffer: ref[Buffer]) -> bool:
        return buffer in self._varying

    def mark_varying(self, views: Iterable[View]) -> None:
        buffers = [ref(x.buffer) for x in views if x.layout.dtype in dtypes.INEXACT]
        self._varying.update(buffers)
        self._by_products.difference_update(buffers)

    def has_written(self, buffer: Buffer) -> bool:
        return ref(buffer) in self._written

    def note_new(self, buffer: Buffer) -> None:
        pass

    def check_escape(self, view: View, action: str, may_write: bool) -> None:
        if self.custom_inputs is not None:
            self.check_covered([view] * self.varies(view), ())
        elif self.varies(view):
            raise refusal(
                self.runtime.users_line(),
                f"Cannot {action} if it depends on an argument that is being differentiated, "
                f"since the gradient would be lost. {WAY_OUT}",
            )
        if may_write:
            self.saved.before_write(view.buffer)

    def record(self, step: Step, operands: Sequence[View], scalars: bytes) -> None:
        count = len(step.reads)
        reads, writes = operands[:count], operands[count:]
        rule, wanted = self.find_rule(step, reads, writes)
        if rule and rule.with_residuals and self.keeps_nodes:
            step, operands = rule.with_residuals(step, operands)
            writes = operands[count:]
        needs = rule.needs(step, wanted) if rule and self.keeps_nodes else ()
        saved = {n: self.saved.save(reads[n], step.reads[n]) for n in needs if 0 <= n < count}
        self.before_step(reads, zip(writes, step.writes, strict=True))
        self.runtime.record(step, operands, scalars)
        if rule:
            self.add_step(step, scalars, rule, wanted, operands, saved)

    def find_rule(
        self, step: Step, reads: Sequence[View], writes: Sequence[View]
    ) -> tuple[Rule | None, list[bool]]:
        """Return the rule, or None if the step needs no node, and which reads need a cotangent."""
        varies = list(map(self.varies, reads, step.reads))
        if self.custom_inputs is not None:
            self.check_covered([x for x, flag in zip(reads, varies, strict=True) if flag], writes)
            if not isinstance(step.operation, StopGradient):
                self.note_by_products(reads, writes)
            return None, []
        if self._by_products:
            self._check_by_products(step, reads, writes)
        overwrites = any(map(self.may_have_shadow, writes))
        if not overwrites and not any(varies):
            return None, []
        if not any(layout.dtype in dtypes.INEXACT for layout in step.writes):
            return None, []
        rule = rule_for(step, varies)
        # Nothing says which elements a user's kernel overwrites, so it cannot even clear a shadow.
        if rule is None and (any(varies) or isinstance(step.operation, UserLaunch)):
            raise refusal(
                self.runtime.users_line(),
                f"{_title(step)} has no derivative, but its operand depends on an argument that "
                f"is being differentiated. {WAY_OUT}",
            )
        rule = rule or CONSTANT
        wanted = [flag and rule.depends_on(step, number) for number, flag in enumerate(varies)]
        if any(wanted) or (overwrites and rule.updates):
            return rule, wanted
        return CONSTANT if overwrites else None, wanted

    def note_by_products(self, reads: Iterable[View], writes: Iterable[View]) -> None:
        """Inside a `custom_vjp`, note the writes of work that depends on its inputs."""
        if any(self.varies(view) or ref(view.buffer) in self._by_products for view in reads):
            floats = [view for view in writes if view.layout.dtype in dtypes.INEXACT]
            self._by_products.update([ref(view.buffer) for view in floats])

    def adopt_by_products(self, other: "Tape", views: Iterable[View]) -> None:
        """Note those of `views` that are by-products on `other`, which has seen a loop's body."""
        self._by_products.update(other._by_products.intersection([ref(x.buffer) for x in views]))

    def _check_by_products(self, step: Step, reads: Sequence[View], writes: Sequence[View]) -> None:
        gives_floats = any(layout.dtype in dtypes.INEXACT for layout in step.writes)
        if gives_floats and not isinstance(step.operation, StopGradient):
            self.check_no_by_product(reads)
        for view, layout in zip(writes, step.writes, strict=True):
            if layout.nbytes == view.buffer.nbytes:
                self._by_products.discard(ref(view.buffer))

    def check_no_by_product(self, reads: Iterable[View]) -> None:
        """Raise for a value that left a `custom_vjp` other than as a result, so has no gradient."""
        if any(ref(view.buffer) in self._by_products for view in reads):
            raise refusal(
                self.runtime.users_line(),
                "This uses a value that a custom_vjp function stored, which its rule does not "
                "cover. Use that function's result, or pass the value through cl.stop_gradient.",
            )

    def add_step(
        self,
        step: Step,
        scalars: bytes,
        rule: Rule,
        wanted: Sequence[bool],
        operands: Sequence[View],
        saved: dict[int, SavedValue],
    ) -> None:
        """Note a step that was just recorded. `saved` has reads that it may have overwritten."""
        count, layouts = len(step.reads), step.reads + step.writes
        for view, layout in zip(operands[count:], step.writes, strict=True):
            if any(wanted) and layout.dtype in dtypes.INEXACT:
                self._varying.add(ref(view.buffer))
            elif not rule.updates and layout.nbytes == view.buffer.nbytes:
                self._varying.discard(ref(view.buffer))
        if self.keeps_nodes:
            needs = set(rule.needs(step, wanted)) - saved.keys()
            saved |= {n: self.saved.save(operands[n], layouts[n]) for n in needs}
            pairs = zip(operands, wanted, strict=False)
            reads = [self.key_of(view) if is_wanted else None for view, is_wanted in pairs]
            writes = list(map(self.key_of, operands[count:]))
            line = self.runtime.users_line()
            self.nodes.append(StepNode(line, reads, writes, step, scalars, rule, saved))

    def before_step(self, reads: Iterable[View], writes: Iterable[tuple[View, Layout]]) -> None:
        """Save the values that a step is about to overwrite."""
        for view, layout in writes:
            self._written.add(ref(view.buffer))
            self._check_import(view.buffer)
            self.saved.before_write(view.buffer, layout)
        for view in reads:
            self._check_import(view.buffer)

    def _check_import(self, buffer: Buffer) -> None:
        """Two imports of the same memory are two buffers, so a write to one would be missed."""
        if not buffer.is_imported:
            return
        self._imports.add(buffer)
        low, high = buffer.byte_range
        for other in self._imports - {buffer}:
            is_written = self.has_written(buffer) or self.has_written(other)
            if is_written and low < other.byte_range[1] and other.byte_range[0] < high:
                raise refusal(
                    self.runtime.users_line(),
                    "The function being differentiated writes to memory that has been imported "
                    "twice. Import it once, and use views of that one matrix.",
                )

    def check_covered(self, varying: Iterable[View], writes: Iterable[View]) -> None:
        """Inside a `custom_vjp`, raise for a dependence that the user's rule cannot know of."""
        assert self.custom_inputs is not None
        if any(self.key_of(view) not in self.custom_inputs for view in varying):
            raise refusal(
                self.runtime.users_line(),
                "A custom_vjp function uses a value that is being differentiated, but is not one "
                "of its arguments. Pass it as an argument, or through cl.stop_gradient.",
            )
        if any(map(self.may_have_shadow, writes)):
            raise refusal(
                self.runtime.users_line(),
                "A custom_vjp function writes to a matrix that is being differentiated. Write to "
                "a copy. If a Kernel only reads it, declare that pointer const.",
            )


def _title(step: Step) -> str:
    if isinstance(step.operation, UserLaunch):
        return f"The Kernel {step.operation.kernel.source.name}"
    return step.name
