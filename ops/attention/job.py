"""What all of attention's routes share: the parameters, the mask's ranges, and the launch."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import prod

from cuelist.engine import dtypes
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import FailureWord, ScalarWord
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import Layout, ceil_div, contiguous
from cuelist.engine.passes.lowering import Lowering
from cuelist.ops.attention.problem import Problem
from cuelist.ops.codegen.epilogue import Epilogue
from cuelist.ops.codegen.kernel_source import Config, kernel_call
from cuelist.ops.codegen.parameters import Output, Struct, Value
from cuelist.ops.codegen.terms import kernel_name

MASK_WARPS = 4


class Route(ABC):
    @abstractmethod
    def family(self, problem: Problem) -> str:
        """The name that users see."""

    @abstractmethod
    def variant(self) -> str:
        """What sets it apart within its family."""

    @abstractmethod
    def emit(self, job: "Job") -> None: ...


class Job:
    """A route adds its own entries to `config` and `parameters`, and then launches."""

    def __init__(self, group: Group, lowering: Lowering, problem: Problem, route: Route) -> None:
        self.group, self.lowering, self.problem, self._route = group, lowering, problem, route
        self.epilogue = Epilogue(group.fused)
        self.reads = list(group.reads)
        length, mask = problem.length, problem.mask
        self.config: Config = {
            "Element": problem.dtype,
            "KEY_DIM": problem.key_dim,
            "VALUE_DIM": problem.value_dim,
            "CAUSAL": problem.causal,
            "HAS_WINDOW": bool(problem.window),
            "HAS_LENGTH": bool(length),
            "HAS_MASK": bool(mask),
            "HAS_MASK_RANGES": False,
            "HAS_SHORTCUT": False,
            "MASK_ADDS": bool(mask and mask.layout.dtype in dtypes.FLOATS),
            "MASK_IS_CONTIGUOUS": bool(mask and mask.layout.strides[3] == 1),
        }
        self.parameters: dict[str, Value] = {
            "q": _rows("Heads", problem.q),
            "k": _rows("Heads", problem.k),
            "v": _rows("Heads", problem.v),
            "heads": problem.q.layout.shape[1],
            "heads_per_key_head": problem.heads_per_key_head,
            "queries": problem.queries,
            "capacity": problem.capacity,
            "window": problem.most_keys,
            "scale": ScalarWord(group.lead.first_scalar, dtypes.arithmetic_type(problem.dtype)),
            "formula": self.epilogue.struct,
        }
        if length:
            stride = length.layout.strides[0]
            self.parameters |= {"length": length, "length_stride": stride, "failure": FailureWord()}
        if mask:
            self.parameters["mask"] = _rows("Mask", mask, key_stride=mask.layout.strides[3])

    def find_mask_ranges(self) -> None:
        """Once for all the layers that share a mask."""
        if mask := self.problem.mask:
            if self.problem.shortcut:
                mask, self.parameters["is_shortcut_exact"] = self.problem.shortcut
                self.config["HAS_SHORTCUT"] = True
            ranges = self.lowering.derive(mask, "key ranges", lambda: self._emit_ranges(mask))
            self.reads.append(ranges)
            self.config["HAS_MASK_RANGES"] = True
            self.parameters["mask_ranges"] = _rows("MaskRanges", ranges)

    def launch(
        self,
        file: str,
        *,
        blocks: int,
        threads: int,
        shared_bytes: int = 0,
        writes: Sequence[Region] | None = None,
        joins: bool = False,
    ) -> None:
        """By default it writes the group's results. If it only `joins`, it counts no work."""
        family = self._route.family(self.problem)
        stem = "attention_" + ("join" if joins else family.replace("-", "_"))
        name = stem if writes else kernel_name(self.group, stem)
        call = kernel_call(
            name,
            f"attention/{file}",
            self.config,
            self.parameters,
            blocks=blocks,
            block=threads,
            shared_bytes=shared_bytes,
        )
        self.lowering.emit(
            self.group,
            name,
            call,
            reads=self.reads,
            writes=writes,
            route=family,
            reason=self._route.variant(),
            flops=0 if joins else self.problem.flops,
        )

    def _emit_ranges(self, mask: Region) -> Region:
        shape = without_repeats(mask.layout).shape[:3]
        ranges = self.lowering.scratch(contiguous(dtypes.int32, (*shape, 4)))
        config: Config = {"THREADS": 32 * MASK_WARPS}
        key_stride = mask.layout.strides[3]
        config["MASK_IS_CONTIGUOUS"] = key_stride == 1
        parameters: dict[str, Value] = {"mask": _rows("Mask", mask, key_stride=key_stride)}
        parameters["capacity"] = self.problem.capacity
        parameters |= {"rows": prod(shape), "heads": shape[1], "queries": shape[2]}
        call = kernel_call(
            "attention_mask_ranges",
            "attention/mask_ranges.cu",
            config,
            parameters | {"ranges": Output(ranges)},
            blocks=ceil_div(prod(shape), MASK_WARPS),
            block=32 * MASK_WARPS,
        )
        self.lowering.emit(self.group, call.source.name, call, reads=[mask], writes=[ranges])
        return ranges


def without_repeats(layout: Layout) -> Layout:
    """With one entry along each axis that is broadcast."""
    shape = [n if stride else 1 for n, stride in zip(layout.shape, layout.strides, strict=True)]
    return layout._replace(shape=tuple(shape))


def _rows(name: str, operand: Region, **others: Value) -> Struct:
    batch, head, token, _ = operand.layout.strides_in_use
    return Struct(
        name, data=operand, batch_stride=batch, head_stride=head, token_stride=token, **others
    )
