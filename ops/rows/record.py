"""Softmax and the norms: each row is read once, reduced, and written once."""

from math import prod
from numbers import Real
from typing import ClassVar

import numpy as np
from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array, DType
from cuelist.engine.errors import ArgumentError, ShapeError
from cuelist.engine.ir.formula import Group
from cuelist.engine.ir.launch import Frame, KernelCall, ScalarWord, Word
from cuelist.engine.ir.operation import Command, Operation, Role, make_step
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Shape, ceil_div, contiguous, power_of_two_above, round_up
from cuelist.engine.passes.lowering import Lowering
from cuelist.engine.runtime.storage import View
from cuelist.ops.arrange import as_shape
from cuelist.ops.checks import check_axis
from cuelist.ops.codegen.cuda_formula import CudaFormula, formula_name, is_vector_aligned
from cuelist.ops.codegen.kernel_source import kernel_call, kernel_source
from cuelist.ops.codegen.numpy_formula import host_producer
from cuelist.ops.elementwise.record import apply, as_type, convert
from cuelist.ops.promotion import as_float, result_type, scalar_word
from cuelist.ops.reduce.record import reduce

KINDS = ("softmax", "layer_norm", "rms_norm")
MIN_THREADS, MAX_THREADS = 128, 512
VECTORS_PER_LANE = 8
MAX_CLUSTER = 8
LONGEST_ROW = 1 << 18  # a block or a cluster takes a row; longer ones go to reductions


def softmax(x: View, axis: int) -> View:
    shape, dtype = x.layout.shape, as_float(x.layout.dtype)
    axis = check_axis(axis, len(shape))
    if x.layout.size == 0 or (prod(shape[axis + 1 :]) == 1 and shape[axis] <= LONGEST_ROW):
        return _record(RowFunction("softmax"), as_type(x, dtype), shape[axis], [], b"")
    wide = as_type(x, dtypes.arithmetic_type(dtype))
    powers = apply("exp", apply("subtract", wide, reduce("max", wide, axis, True)))
    return as_type(apply("divide", powers, reduce("sum", powers, axis, True)), dtype)


def norm(kind: str, x: View, weight: View | None, bias: View | None, eps: float) -> View:
    shape = x.layout.shape
    if not shape:
        raise ShapeError(f"{kind} needs at least one axis; got a 0-d matrix.")
    if not isinstance(eps, Real) or not eps >= 0:
        raise ArgumentError(f"eps is a number, 0 or more; got {eps!r}.")
    parameters = [view for view in (weight, bias) if view is not None]
    for view in parameters:
        if view.layout.shape != shape[-1:]:
            raise ShapeError(
                f"{kind} of the shape {shape} needs a weight and a bias of shape {shape[-1:]}; "
                f"got {view.layout.shape}."
            )
    dtype = as_float(result_type([view.layout.dtype for view in (x, *parameters)]))
    wide = dtypes.arithmetic_type(dtype)
    if shape[-1] > LONGEST_ROW:
        return as_type(_norm_in_steps(kind, as_type(x, wide), weight, bias, float(eps)), dtype)
    operation = RowFunction(kind, weight is not None, bias is not None)
    parameters = [_dense(view, dtype) for view in parameters]
    return _record(operation, as_type(x, dtype), shape[-1], parameters, scalar_word(eps, wide))


def _dense(view: View, dtype: DType) -> View:
    return as_type(view, dtype) if view.layout.is_contiguous else convert(view, dtype)


def _norm_in_steps(kind: str, x: View, weight: View | None, bias: View | None, eps: float) -> View:
    if kind == "layer_norm":
        x = apply("subtract", x, reduce("mean", x, -1, True))
    spread = apply("sqrt", apply("add", reduce("mean", apply("square", x), -1, True), eps))
    x = apply("divide", x, spread)
    x = apply("multiply", x, weight) if weight else x
    return apply("add", x, bias) if bias else x


def _record(
    operation: "RowFunction", x: View, length: int, parameters: list[View], scalars: bytes
) -> View:
    result = contiguous(x.layout.dtype, x.layout.shape)
    rows = as_shape(x, (x.layout.size // max(length, 1), length))
    if rows.layout.strides[1] != 1 and length > 1:
        rows = convert(rows)
    reads = tuple([view.layout for view in (rows, *parameters)])
    step = make_step(operation, reads, (result,), len(scalars) // 8)
    return x.runtime.compute(step, (rows, *parameters), scalars)


@frozen
class RowFunction(Operation):
    """Reads contiguous rows as [rows, length], then the weight and the bias that it has."""

    role: ClassVar = Role.PRODUCER
    kind: str
    has_weight: bool = False
    has_bias: bool = False

    @property
    def config(self) -> dict[str, int | DType]:
        kind = KINDS.index(self.kind)
        return {"ROW_KIND": kind, "HAS_WEIGHT": self.has_weight, "HAS_BIAS": self.has_bias}

    def result_grid(self, command: Command) -> Shape:
        return command.reads[0].layout.shape

    def parameter_words(self, command: Command) -> list[Word]:
        """The weight, the bias and eps, with 0 for each that is absent."""
        regions = iter(command.reads[1:])
        words: list[Word] = [
            next(regions) if has else 0 for has in (self.has_weight, self.has_bias)
        ]
        return [*words, 0 if self.kind == "softmax" else ScalarWord(command.first_scalar)]

    def lower(self, group: Group, lowering: Lowering) -> None:
        name, target = formula_name(group.formula, "rows", self.kind), lowering.target
        work = (
            host_producer(group, self.evaluate)
            if target.is_cpu
            else self._call(group, name, target)
        )
        lowering.emit(group, name, work, flops=5 * group.lead.reads[0].layout.size)

    def evaluate(self, command: Command, frame: Frame) -> Array:
        wide = dtypes.arithmetic_type(command.reads[0].layout.dtype)
        x, *parameters = (frame.array(region).astype(wide, copy=False) for region in command.reads)
        if self.kind == "softmax":
            x = np.exp(x - x.max(1, keepdims=True))
            x /= x.sum(1, keepdims=True)
            return np.asarray(x)
        if self.kind == "layer_norm":
            x = x - x[:, :1]  # exact for near values, so a large mean costs no accuracy
            x -= x.mean(1, keepdims=True)
        eps = frame.scalar(command.first_scalar, wide)
        x = x / np.sqrt(np.square(x).mean(1, keepdims=True) + eps)
        if self.has_weight:
            x *= parameters[0]
        if self.has_bias:
            x += parameters[-1]
        return np.asarray(x)

    def _call(self, group: Group, name: str, target: Target) -> KernelCall:
        command = group.lead
        x = command.reads[0]
        (rows, length), itemsize = x.layout.shape, x.layout.dtype.itemsize
        code, width = CudaFormula.over_grid(group.formula, (rows, length)), 16 // itemsize
        in_vectors = code.allows_vectors(width) and all(
            is_vector_aligned(layout, layout.strides[:-1] * (rows > 1), width)
            for _, layout in command.reads
        )
        # Three blocks fit on an SM, so some load while others store.
        room = (target.shared_bytes // 3 - 2048) // itemsize
        cluster = 1
        if target.capability == 90:
            cluster = min(MAX_CLUSTER, power_of_two_above(ceil_div(length, room)))
        share = round_up(ceil_div(length, cluster), 8 * width if cluster > 1 else width)
        # With few rows, more threads to a row shorten the one chain of waits that there is.
        per_lane = width * (VECTORS_PER_LANE if rows >= target.sm_count else 1)
        lanes = min(MAX_THREADS, power_of_two_above(max(length // cluster // per_lane, 1) + 1) // 2)
        lanes = max(lanes, min(8, power_of_two_above(length // width)))
        rows_per_block = max(1, MIN_THREADS // lanes)
        cached = min(share, room // rows_per_block // width * width)
        config: dict[str, int | DType] = {
            "Element": x.layout.dtype,
            "MAX_THREADS": MAX_THREADS,
            "CLUSTER": cluster,
            "OVERFLOWS": cached < min(share, length),
        }
        source = kernel_source(name, "reduce/rows.cu", config | self.config, code.text)
        sizes = [x.layout.strides[0], rows, length, share, cached, int(in_vectors)]
        words = [*code.words, x, *self.parameter_words(command), *sizes]
        blocks = cluster * ceil_div(rows, rows_per_block)
        shared_bytes = rows_per_block * cached * itemsize
        return kernel_call(source, blocks, (lanes, rows_per_block), words, shared_bytes)
