"""The interface of attention's routes, and the parts of their launches that are the same for all.

That is the configuration and parameters which kernels_cu/attention/problem.cuh expects, and the
launch that finds the range of keys that each row of a mask leaves visible.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import prod

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.ir.affine import Access, Affine
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import FailureWord, ScalarWord
from cuelist.engine.ir.nest import BoundNest, Nest, Produced, Store
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import Layout, ceil_div, contiguous
from cuelist.engine.passes.lowering import Lowering
from cuelist.ops.attention.dropout import kept_factor, threshold
from cuelist.ops.attention.problem import AttentionProblem
from cuelist.ops.codegen.epilogue import Epilogue
from cuelist.ops.codegen.kernel_source import Config, kernel_call
from cuelist.ops.codegen.parameters import Output, Struct, Value
from cuelist.ops.codegen.terms import kernel_name

MASK_WARPS = 4


class AttentionRoute(ABC):
    """An attention kernel with one configuration."""

    @abstractmethod
    def family(self, problem: AttentionProblem) -> str:
        """Return the name that users see as a launch's route, such as "wgmma-bf16"."""

    @abstractmethod
    def description(self) -> str:
        """Return what sets it apart within its family, such as "tiles 128x128"."""

    @abstractmethod
    def emit(self, emitter: "AttentionEmitter") -> None:
        """Emit the route's launches."""


class KernelArguments:
    """The `config` and `parameters` that all attention kernels take, and the regions they read.

    The kernels of the backward pass take them too. `more` are further parameters.
    """

    def __init__(
        self, group: Group, lowering: Lowering, problem: AttentionProblem, **more: Value
    ) -> None:
        self.group, self.lowering, self.problem = group, lowering, problem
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
            "q": rows_struct("Heads", problem.q),
            "k": rows_struct("Heads", problem.k),
            "v": rows_struct("Heads", problem.v),
            "heads": problem.q.layout.shape[1],
            "heads_per_key_head": problem.heads_per_key_head,
            "queries": problem.queries,
            "capacity": problem.capacity,
            "window": problem.most_keys,
            "scale": ScalarWord(group.lead.first_scalar, dtypes.arithmetic_type(problem.dtype)),
            **more,
        }
        if length:
            stride = length.layout.strides[0]
            self.parameters |= {"length": length, "length_stride": stride, "failure": FailureWord()}
        if mask:
            self.parameters["mask"] = rows_struct("Mask", mask, key_stride=mask.layout.strides[3])
        if problem.seed:
            factor = np.array(kept_factor(problem.dropout), dtypes.arithmetic_type(problem.dtype))
            self.parameters |= {
                "seed": problem.seed,
                "dropout_threshold": threshold(problem.dropout),
                "kept_factor": int.from_bytes(factor.tobytes(), "little"),
            }

    def find_mask_ranges(self) -> None:
        """Give the kernel each query's range of visible keys, if there is a mask.

        One launch finds the ranges for all the layers that share the mask.
        """
        if mask := self.problem.mask:
            if self.problem.shortcut:
                mask, self.parameters["is_shortcut_exact"] = self.problem.shortcut
                self.config["HAS_SHORTCUT"] = True
            self.config["HAS_MASK_RANGES"] = True
            self.parameters["mask_ranges"] = self.ranges_of_rows(mask)

    def ranges_of_rows(self, mask: Region) -> Struct:
        """Return the parameter that has the range which each row of `mask` leaves visible."""
        ranges = self.lowering.derive(mask, "ranges", lambda: self._emit_ranges(mask))
        self.reads.append(ranges)
        return rows_struct("MaskRanges", ranges)

    def _emit_ranges(self, mask: Region) -> Region:
        shape = without_repeats(mask.layout).shape[:3]
        ranges = self.lowering.scratch(contiguous(dtypes.int32, (*shape, 4)))
        config: Config = {"THREADS": 32 * MASK_WARPS}
        key_stride = mask.layout.strides[3]
        config["MASK_IS_CONTIGUOUS"] = key_stride == 1
        parameters: dict[str, Value] = {"mask": rows_struct("Mask", mask, key_stride=key_stride)}
        parameters["capacity"] = mask.layout.shape[3]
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


class AttentionEmitter(KernelArguments):
    """Emits the launches of one attention.

    A route adds its own entries to `config` and `parameters`, and then calls `launch`.
    """

    def __init__(
        self, group: Group, lowering: Lowering, problem: AttentionProblem, route: AttentionRoute
    ) -> None:
        self._route = route
        result, *log_sum_exp = group.lead.writes
        self.epilogue = Epilogue(_only_storing(result) if log_sum_exp else group.fused)
        super().__init__(group, lowering, problem, formula=self.epilogue.struct)
        if log_sum_exp:
            self.parameters["log_sum_exp"] = Output(*log_sum_exp)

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
        """Emit a launch of the kernel in `file`.

        It writes the group's results, unless `writes` names partial results instead. A launch that
        only `joins` partial results has a name of its own, and counts no floating-point work.
        """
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
            reason=self._route.description(),
            flops=0 if joins else self.problem.flops,
        )


def _only_storing(result: Region) -> BoundNest:
    """Return an epilogue that only stores the result. Fusion gives none if there are two."""
    dtype, shape, strides, offset = result.layout
    steps = [(Affine.along(axis), stride) for axis, stride in enumerate(strides)]
    access = Access(0, dtype, Affine.total(offset // dtype.itemsize, steps))
    return BoundNest(Nest(shape, (Produced(dtype),), (Store(access, (0,)),)), (result.slot,), ())


def without_repeats(layout: Layout) -> Layout:
    """Return the layout with an extent of 1 along each axis that is broadcast."""
    shape = [n if stride else 1 for n, stride in zip(layout.shape, layout.strides, strict=True)]
    return layout._replace(shape=tuple(shape))


def rows_struct(name: str, operand: Region, *, is_output: bool = False, **others: Value) -> Struct:
    """Describe an operand of four axes to a kernel, as a pointer and its first three strides."""
    batch, head, token, _ = operand.layout.strides_in_use
    data = Output(operand) if is_output else operand
    return Struct(
        name, data=data, batch_stride=batch, head_stride=head, token_stride=token, **others
    )
