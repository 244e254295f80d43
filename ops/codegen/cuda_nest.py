"""Writes a nest under a tiling as a CUDA struct whose `run(block)` does one block's share.

A node is an array in registers, with an element for each of the thread's points in the dimensions
that it depends on. Sizes and strides are members, so the text rests only on the nest's form.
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
from cuelist.ops.codegen.schedules.structure import Scope, members
from cuelist.ops.codegen.schedules.tiling import MERGE_BYTES, Tiling, Walk
from cuelist.ops.codegen.terms import indented, term_expression


class CudaNest:
    def __init__(self, name: str, bound: BoundNest, tiling: Tiling) -> None:
        parameters = NestParameters(bound, tiling)
        self.struct, self.blocks = Struct(name), parameters.blocks
        self.struct.members = dict(parameters.members)
        self.struct.methods, self.shared_bytes = text_of_form(parameters)


@lru_cache(maxsize=256)
def text_of_form(parameters: NestParameters) -> tuple[str, int]:
    """The method `run`, and the bytes of shared memory that it needs."""
    writer = _Writer(parameters)
    return writer.method(), writer.shared_bytes


class _Writer:
    """Its text is reused for other sizes, so it may use only what is in the nest's form."""

    def __init__(self, parameters: NestParameters) -> None:
        self.shared_bytes = 0
        self._parameters, self._nest = parameters, parameters.bound.nest
        self._tiling, self._structure = parameters.tiling, parameters.structure
        loops = self._structure.loops(self._tiling.looped)
        assert loops is not None
        self._loops = loops
        self._indices = CudaIndices(parameters)
        self._has_merged_blocks = False

    def method(self) -> str:
        body = [*self._indices.setup(), *self._scope(())]
        body = ["arrive_at_cluster();"] * self._has_merged_blocks + body
        lines = ["DEVICE void run(u32 block) const {", *indented(body), "}"]
        return "".join(f"{line}\n" for line in indented(lines))

    def _scope(self, scope: Scope) -> list[str]:
        """Pass by pass: the loops that end in it, and then the nodes that waited for them."""
        loops, depth = self._loops, len(scope)
        here = [number for number, scopes in enumerate(loops.scopes) if scope in scopes]
        inner = {
            s[depth]
            for s in (*loops.bodies.values(), *loops.of_stores)
            if s[:depth] == scope and s[depth:]
        }
        lines = [self._declaration(number) for number in here]
        for current in sorted({loops.passes[number] for number in here} | {p for _, p in inner}):
            for loop in sorted(loop for loop in inner if loop[1] == current):
                head, setup = self._indices.loop(loop[0])
                lines += [head, *indented([*setup, *self._scope((*scope, loop))]), "}"]
            lines += self._nodes(
                [number for number in here if loops.passes[number] == current], scope
            )
        for (number, outer), body in sorted(loops.bodies.items()):
            if body == scope != outer:
                lines += self._take(number)
        return lines + self._stores([n for n, own in enumerate(loops.of_stores) if own == scope])

    def _declaration(self, number: int) -> str:
        node, count = self._nest.nodes[number], self._tiling.points(self._structure.free[number])
        state = f" {self._state(node)} r{number}[{count}];" if isinstance(node, Reduce) else ""
        return f"{cuda_type(node.dtype)} v{number}[{count}];{state}"

    def _nodes(self, numbers: Sequence[int], scope: Scope) -> list[str]:
        """Loads go first, to be in flight together, while registers last."""
        nodes, free, early, room = self._nest.nodes, self._structure.free, [], EARLY_LOAD_REGISTERS
        for number in numbers:
            if isinstance(nodes[number], Load) and not nodes[number].arguments:
                room -= self._tiling.points(free[number]) * ceil_div(
                    nodes[number].dtype.itemsize, 4
                )
                early += [number] * (room >= 0)
        lines = []
        ordered = [*early, *[number for number in numbers if number not in early]]
        for mask, run in groupby(
            ordered,
            lambda n: (
                -1
                if isinstance(nodes[n], Load | Reduce) or n in self._structure.shortcuts
                else free[n]
            ),
        ):
            if mask >= 0:
                lines += self._indices.each(
                    mask, [f"{self._value(n)} = {self._plain(n)};" for n in run]
                )
                continue
            for number in run:
                if isinstance(node := nodes[number], Load):
                    lines += self._load(number, node)
                elif isinstance(node, Reduce):
                    lines += self._total(number, scope)
                else:
                    lines += self._by_shortcut(number)
        return lines

    def _shortcut(self, number: int) -> str:
        term = self._nest.nodes[number]
        assert isinstance(term, Term)
        scalars = [f"scalar{n}.value" for n in term.scalars]
        text = expression_of(term).cuda_shortcut(list(map(self._value, term.arguments)), scalars)
        return f"cast<{cuda_type(term.dtype)}>({text})"

    def _by_shortcut(self, number: int) -> list[str]:
        """All of a thread's points share one test, after which they are done again if need be."""
        quickly, exactly = (
            self._indices.each(self._structure.free[number], [f"{self._value(number)} = {text};"])
            for text in (self._shortcut(number), self._plain(number))
        )
        lines = ["bool is_exact = true;", *quickly, *_when(["!is_exact"], exactly)]
        return ["{", *indented(lines), "}"]

    def _value(self, number: int) -> str:
        return f"v{number}[{self._indices.element(self._structure.free[number])}]"

    def _plain(self, number: int) -> str:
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
        if operand.has_table or operand.is_updated:  # others may read a repeat of the last point
            guards += indices.exists(mask)
        picks = list(map(self._value, node.arguments))
        lines, address, guards = indices.address(operand, picks, guards)
        if vector is None:
            value, zero = f"*({address})", f"{kind}{{}}"
        else:
            width = self._tiling.dimensions[vector].vector
            value, zero = f"load_vector<{width}>({address})", f"Vector<{kind}, {width}>{{}}"
        value = f"{_all(guards)} ? {value} : {zero}" if guards else value
        if vector is None:
            lines.append(f"{self._value(number)} = {value};")
        else:
            lines.append(f"unpack<{indices.step(mask, vector)}>(&{self._value(number)}, {value});")
        return indices.each(mask, lines, vector)

    def _state(self, node: Reduce) -> str:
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

    def _take(self, number: int) -> list[str]:
        free, bound, indices = (
            self._structure.free[number],
            self._structure.bound[number],
            self._indices,
        )
        arguments = ", ".join(map(self._value, self._nest.nodes[number].arguments))
        take = f"r{number}[{indices.element(free)}].take({arguments});"
        return indices.each(bound, _when(indices.exists(bound), indices.each(free, [take])))

    def _total(self, number: int, scope: Scope) -> list[str]:
        tiling, free, node = (
            self._tiling,
            self._structure.free[number],
            self._nest.reductions[number],
        )
        lines = self._take(number) if self._loops.bodies[number, scope] == scope else []
        for n in members(self._structure.bound[number]):
            dimension, in_warp = tiling.dimensions[n], tiling.lanes_in_warp(n)
            if dimension.lanes > 1:
                lanes = f"{dimension.lanes}, {tiling.apart(n)}, {tiling.threads}"
                lines.append(f"merge_lanes<{lanes}>(r{number});")
            if dimension.lanes > in_warp:
                kept = [self._nest.nodes[a].dtype.itemsize for a in node.arguments]
                state_bytes = len(COMBINERS[node.combiner].partials) * round_up(max(kept), 4)
                needed = self._tiling.points(free) * tiling.threads // in_warp * state_bytes
                self.shared_bytes = max(self.shared_bytes, min(needed, MERGE_BYTES))
            if dimension.walk is Walk.HELD and dimension.blocks > 1:
                lines += ["await_cluster();  // every block has started"] * (
                    not self._has_merged_blocks
                )
                lines.append(f"merge_blocks<{dimension.blocks}, {number}>(r{number});")
                self._has_merged_blocks = True
        result = f"{self._value(number)} = r{number}[{self._indices.element(free)}].result();"
        return lines + self._indices.each(free, [result])

    def _stores(self, numbers: Sequence[int]) -> list[str]:
        structure, lines = self._structure, []
        if any(
            structure.in_place[n] and self._indices.is_first(structure.stored[n]) for n in numbers
        ):
            # Other threads hold the same element, and must have read it.
            lines.append("sync_cluster();" if self._tiling.cluster > 1 else "__syncthreads();")
        for number in numbers:
            lines += self._store(number)
        return lines

    def _store(self, number: int) -> list[str]:
        operand, mask = self._parameters.stores[number], self._structure.stored[number]
        value, *picks = self._nest.stores[number].arguments
        indices, vector = self._indices, operand.vector
        lines, address, guards = indices.address(
            operand, list(map(self._value, picks)), indices.exists(mask)
        )
        if vector is None:
            write = f"*({address}) = {self._value(value)};"
        else:
            width, step = (
                self._tiling.dimensions[vector].vector,
                indices.step(self._structure.free[value], vector),
            )
            write = f"store_vector({address}, pack<{width}, {step}>(&{self._value(value)}));"
        return _when(
            indices.is_first(mask), indices.each(mask, [*lines, *_when(guards, [write])], vector)
        )


def _all(conditions: Iterable[str]) -> str:
    return " && ".join(conditions)


def _when(conditions: Sequence[str], lines: list[str]) -> list[str]:
    return [f"if ({_all(conditions)}) {{", *indented(lines), "}"] if conditions else lines
