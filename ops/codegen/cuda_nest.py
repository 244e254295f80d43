"""Writes a tiled nest as a CUDA struct, whose method `run(block)` does one block's share.

Node n becomes the register array `vn`, with an element for each point that the thread holds of the
dimensions that the node depends on. A reduction also has an array of accumulators, `rn`. With the
tiling in schedules/tiling.py, `sum(x * 2, axis=1)` gives this, less its casts and declarations:

    struct Nest {
      i64 extent0, extent1, step1; const f32* load0; Scalar<f32> scalar0; f32* store2;
      DEVICE void run(u32 block) const {
        ...                              // lane0, at0, exists0 and so on: see cuda_indices.py
        f32 v0[32], v1[32], v2[1]; Sum<f32> r2[1];
        EACH(e1, 32, 4)                  // an unrolled loop from 0 to 32 in steps of 4
          unpack<1>(&v0[e1], load_vector<4>(load0 + at0[0] * step1 + at1[e1 / 4]));
        EACH(e1, 32, 1) v1[e1] = op::multiply(v0[e1], scalar0.value);
        EACH(e1, 32, 1) if (exists1[e1 / 4]) r2[0].take(v1[e1]);
        merge_lanes<32, 1, 256>(r2);     // among the 32 threads that share the row
        v2[0] = r2[0].result();
        if (lane1 == 0 && exists0[0]) *(store2 + at0[0]) = v2[0];
      }
    };

Sizes and strides are members (nest_parameters.py), so one source serves many sizes. The helpers
that the source calls, and the kernels that call `run`, are in kernels_cu/nest/.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import groupby

from cuelist.engine import dtypes
from cuelist.engine.ir.nest import BoundNest, Index, Load, Reduce, Select, Term
from cuelist.engine.layout import ceil_div, round_up
from cuelist.ops.codegen.combiners import COMBINERS
from cuelist.ops.codegen.cuda_indices import CudaIndices
from cuelist.ops.codegen.expression import expression_of
from cuelist.ops.codegen.nest_parameters import NestParameters
from cuelist.ops.codegen.parameters import Struct, cuda_type
from cuelist.ops.codegen.schedules.registers import EARLY_LOAD_REGISTERS
from cuelist.ops.codegen.schedules.structure import Scope, dimensions_in
from cuelist.ops.codegen.schedules.tiling import Placement, Tiling
from cuelist.ops.codegen.terms import indented, term_expression

MERGE_BYTES = 16 << 10  # the most shared memory that a merge takes; as in kernels_cu/nest/merge.cuh
SHARING_POINTS = 4  # the fewest quotients for which it pays to find their divisor's reciprocal


class CudaNest:
    """The `struct` of a tiled nest, and the `blocks` and `shared_bytes` that its launch needs."""

    def __init__(self, name: str, bound: BoundNest, tiling: Tiling) -> None:
        parameters = NestParameters(bound, tiling)
        self.struct, self.blocks = Struct(name), parameters.blocks
        self.struct.members = dict(parameters.members)
        self.struct.methods, self.shared_bytes = run_method_source(parameters)


@lru_cache(maxsize=256)
def run_method_source(parameters: NestParameters) -> tuple[str, int]:
    """Return the source of the method `run`, and the bytes of shared memory that it needs."""
    writer = _NestWriter(parameters)
    return writer.method(), writer.shared_bytes


class _NestWriter:
    """Writes `run`. Its methods take the number of a node or of a store, and most return lines.

    The source is cached and reused for other sizes. So nothing here may depend on what the equality
    of `NestParameters` ignores, such as an extent or a stride.
    """

    def __init__(self, parameters: NestParameters) -> None:
        self.shared_bytes = 0
        self._parameters, self._nest = parameters, parameters.bound.nest
        self._tiling, self._structure = parameters.tiling, parameters.structure
        loops = self._structure.loop_plan(self._tiling.looped)
        assert loops is not None
        self._loops = loops
        self._indices = CudaIndices(parameters)
        self._has_merged_blocks = False

    def method(self) -> str:
        body = [*self._indices.setup(), *self._scope(())]
        if self._has_merged_blocks:
            body.insert(0, "arrive_at_cluster();")
        lines = ["DEVICE void run(u32 block) const {", *indented(body), "}"]
        return "".join(f"{line}\n" for line in indented(lines))

    def _scope(self, scope: Scope) -> list[str]:
        """Return all that goes directly inside these loops. schedules/structure.py has the plan.

        Each pass has its inner loops first, and then the nodes that were waiting for those to end.
        """
        loops, depth = self._loops, len(scope)
        here = [number for number, scopes in enumerate(loops.scopes) if scope in scopes]
        inner_loops = {
            s[depth]
            for s in (*loops.bodies.values(), *loops.store_scopes)
            if s[:depth] == scope and s[depth:]
        }
        lines = [self._declaration(number) for number in here]
        for current in sorted(
            {loops.passes[number] for number in here} | {p for _, p in inner_loops}
        ):
            for loop in sorted(loop for loop in inner_loops if loop[1] == current):
                head, setup = self._indices.loop(loop[0])
                lines += [head, *indented([*setup, *self._scope((*scope, loop))]), "}"]
            lines += self._nodes(
                [number for number in here if loops.passes[number] == current], scope
            )
        # The reductions that accumulate in this loop, and whose results belong outside it.
        for (number, outer), body in sorted(loops.bodies.items()):
            if body == scope and outer != scope:
                lines += self._accumulate(number)
        return lines + self._stores([n for n, own in enumerate(loops.store_scopes) if own == scope])

    def _declaration(self, number: int) -> str:
        node, count = (
            self._nest.nodes[number],
            self._tiling.points_per_thread(self._structure.free[number]),
        )
        state = (
            f" {self._accumulator_type(node)} r{number}[{count}];"
            if isinstance(node, Reduce)
            else ""
        )
        return f"{cuda_type(node.dtype)} v{number}[{count}];{state}"

    def _nodes(self, numbers: Sequence[int], scope: Scope) -> list[str]:
        """Return the statements that compute these nodes, which all belong to one pass."""
        nodes, structure = self._nest.nodes, self._structure

        def shared_mask(number: int) -> int | None:
            """Consecutive element-wise nodes with one mask share an unrolled loop."""
            has_fast_path = number in structure.fast_paths or self._shares_divisor(number)
            stands_alone = isinstance(nodes[number], Load | Reduce) or has_fast_path
            return None if stands_alone else structure.free[number]

        lines = []
        for mask, run in groupby(self._with_loads_first(numbers), shared_mask):
            if mask is not None:
                assignments = [f"{self._value(n)} = {self._expression(n)};" for n in run]
                lines += self._indices.each(mask, assignments)
                continue
            for number in run:
                if isinstance(node := nodes[number], Load):
                    lines += self._load(number, node)
                elif isinstance(node, Reduce):
                    lines += self._finish_reduction(number, scope)
                else:
                    lines += self._with_fast_path(number)
        return lines

    def _shares_divisor(self, number: int) -> bool:
        """Return whether this node is a division that is quicker with its divisor's reciprocal.

        It is so in a kernel that arithmetic limits, if several of a thread's points share each
        divisor. Divisors that are shared only by the iterations of a loop are left alone, because
        their reciprocals would hold registers throughout the loop.
        """
        nodes, structure = self._nest.nodes, self._structure
        term = nodes[number]
        if not isinstance(term, Term) or not expression_of(term).divides_by_argument:
            return False
        masks = structure.free[number], structure.free[term.arguments[-1]]
        quotients, divisors = map(self._tiling.points_per_thread, masks)
        is_shared = quotients >= SHARING_POINTS * divisors
        return is_shared and any(map(structure.outgrows_loads, range(len(nodes))))

    def _with_loads_first(self, numbers: Sequence[int]) -> list[int]:
        """Move direct loads to the front while registers last, so that their latencies overlap."""
        early, registers = [], 0
        for number in numbers:
            if isinstance(node := self._nest.nodes[number], Load) and not node.arguments:
                points = self._tiling.points_per_thread(self._structure.free[number])
                registers += points * ceil_div(node.dtype.itemsize, 4)
                if registers <= EARLY_LOAD_REGISTERS:
                    early.append(number)
        return [*early, *[number for number in numbers if number not in early]]

    def _fast_expression(self, number: int) -> str:
        term = self._nest.nodes[number]
        assert isinstance(term, Term)
        scalars = [f"scalar{n}.value" for n in term.scalars]
        text = expression_of(term).cuda_fast_path(list(map(self._value, term.arguments)), scalars)
        return f"cast<{cuda_type(term.dtype)}>({text})"

    def _with_fast_path(self, number: int) -> list[str]:
        """Compute a term by its fast path, and again exactly if that failed at any of the points.

        One branch thus serves all of a thread's points.
        """
        quickly, exactly = (
            self._indices.each(self._structure.free[number], [f"{self._value(number)} = {text};"])
            for text in (self._fast_expression(number), self._expression(number))
        )
        lines = ["bool is_exact = true;", *quickly, *_when(["!is_exact"], exactly)]
        return ["{", *indented(lines), "}"]

    def _value(self, number: int) -> str:
        """Return the element of a node's array at the current point."""
        return f"v{number}[{self._indices.element(self._structure.free[number])}]"

    def _expression(self, number: int) -> str:
        """Return the expression that computes a term, an index or a selection."""
        node = self._nest.nodes[number]
        arguments = list(map(self._value, node.arguments))
        if isinstance(node, Term):
            return term_expression(node, arguments)
        if isinstance(node, Index):
            return self._indices.position(self._parameters.positions[number], cuda_type(node.dtype))
        assert isinstance(node, Select)
        is_within = _all(self._indices.within(self._parameters.boxes[number]))
        return f"{is_within} ? {arguments[0]} : {arguments[1]}"

    def _load(self, number: int, node: Load) -> list[str]:
        operand, mask = self._parameters.loads[number], self._structure.free[number]
        indices, vector, kind = self._indices, operand.vector, cuda_type(node.dtype)
        guards = indices.within(operand.box)
        # Points past the end repeat the last one, which is harmless for most loads. But a gather
        # could then report a bad index, and an in-place load could race with the store.
        if operand.is_indirect or operand.is_updated:
            guards += indices.exists(mask)
        index_values = list(map(self._value, node.arguments))
        lines, address, guards = indices.address(operand, index_values, guards)
        if vector is None:
            value, zero = f"*({address})", f"{kind}{{}}"
        else:
            width = self._tiling.dimensions[vector].vector
            value, zero = f"load_vector<{width}>({address})", f"Vector<{kind}, {width}>{{}}"
        value = f"{_all(guards)} ? {value} : {zero}" if guards else value
        if vector is None:
            lines.append(f"{self._value(number)} = {value};")
        else:
            lines.append(
                f"unpack<{indices.array_stride(mask, vector)}>(&{self._value(number)}, {value});"
            )
        return indices.each(mask, lines, vector)

    def _accumulator_type(self, node: Reduce) -> str:
        combiner = COMBINERS[node.combiner]
        types = [
            cuda_type(self._nest.nodes[n].dtype) for n in node.arguments[: len(combiner.partials)]
        ]
        name = "SumOfSquares" if self._adds_squares(node) else combiner.cuda
        return f"{name}<{', '.join(types)}>"

    def _adds_squares(self, node: Reduce) -> bool:
        term = self._nest.nodes[node.arguments[0]]
        is_float_sum = node.combiner == "sum" and node.dtype in dtypes.FLOATS
        return is_float_sum and isinstance(term, Term) and expression_of(term).is_square(term)

    def _accumulate(self, number: int) -> list[str]:
        """Add the thread's points to a reduction's accumulators."""
        free, reduced = self._structure.free[number], self._structure.reduces[number]
        indices = self._indices
        arguments = ", ".join(map(self._value, self._nest.nodes[number].arguments))
        take = f"r{number}[{indices.element(free)}].take({arguments});"
        return indices.each(reduced, _when(indices.exists(reduced), indices.each(free, [take])))

    def _finish_reduction(self, number: int, scope: Scope) -> list[str]:
        """Merge the accumulators of the threads that share a reduction. Each gets the result."""
        tiling, node = self._tiling, self._nest.reductions[number]
        free = self._structure.free[number]
        # A reduction that has no loop of its own accumulates here.
        lines = self._accumulate(number) if self._loops.bodies[number, scope] == scope else []
        for n in dimensions_in(self._structure.reduces[number]):
            dimension, in_warp = tiling.dimensions[n], tiling.lanes_in_warp(n)
            if dimension.lanes > 1:
                lanes = f"{dimension.lanes}, {tiling.lane_stride(n)}, {tiling.threads}"
                lines.append(f"merge_lanes<{lanes}>(r{number});")
            if dimension.lanes > in_warp:  # warps merge through shared memory
                sizes = [self._nest.nodes[a].dtype.itemsize for a in node.arguments]
                state_bytes = len(COMBINERS[node.combiner].partials) * round_up(max(sizes), 4)
                needed = (
                    self._tiling.points_per_thread(free) * tiling.threads // in_warp * state_bytes
                )
                self.shared_bytes = max(self.shared_bytes, min(needed, MERGE_BYTES))
            if dimension.placement is Placement.REGISTERS and dimension.blocks > 1:
                if not self._has_merged_blocks:
                    lines.append("await_cluster();  // every block has started")
                lines.append(f"merge_blocks<{dimension.blocks}, {number}>(r{number});")
                self._has_merged_blocks = True
        result = f"{self._value(number)} = r{number}[{self._indices.element(free)}].result();"
        return lines + self._indices.each(free, [result])

    def _stores(self, numbers: Sequence[int]) -> list[str]:
        structure, lines = self._structure, []
        if any(
            structure.in_place[n] and self._indices.is_storing_thread(structure.stored[n])
            for n in numbers
        ):
            # Other threads load the element that this one overwrites, so it must wait for them.
            lines.append("sync_cluster();" if self._tiling.cluster > 1 else "__syncthreads();")
        for number in numbers:
            lines += self._store(number)
        return lines

    def _store(self, number: int) -> list[str]:
        operand, mask = self._parameters.stores[number], self._structure.stored[number]
        value, *index_nodes = self._nest.stores[number].arguments
        indices, vector = self._indices, operand.vector
        lines, address, guards = indices.address(
            operand, list(map(self._value, index_nodes)), indices.exists(mask)
        )
        if vector is None:
            write = f"*({address}) = {self._value(value)};"
        else:
            width = self._tiling.dimensions[vector].vector
            step = indices.array_stride(self._structure.free[value], vector)
            write = f"store_vector({address}, pack<{width}, {step}>(&{self._value(value)}));"
        at_each_point = indices.each(mask, [*lines, *_when(guards, [write])], vector)
        return _when(indices.is_storing_thread(mask), at_each_point)


def _all(conditions: Iterable[str]) -> str:
    return " && ".join(conditions)


def _when(conditions: Sequence[str], lines: list[str]) -> list[str]:
    return [f"if ({_all(conditions)}) {{", *indented(lines), "}"] if conditions else lines
