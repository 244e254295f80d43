"""Writes where a thread is in each dimension of a tiling, and the addresses that follow from that.

For dimension d, `e{d}` counts the thread's points and `exists{d}` tells which of its vectors lie
within the extent. `at{a}` is each vector's index along axis a; past the end it repeats the last.
"""

from collections.abc import Sequence
from math import prod

from cuelist.ops.codegen.nest_parameters import Names, NestParameters, Operand, Position
from cuelist.ops.codegen.schedules.structure import members
from cuelist.ops.codegen.schedules.tiling import Walk
from cuelist.ops.codegen.terms import indented


class CudaIndices:
    def __init__(self, parameters: NestParameters) -> None:
        self._tiling, self._dimensions = parameters.tiling, parameters.tiling.dimensions
        self._dimension_of = {axis: n for n, d in enumerate(self._dimensions) for axis in d.axes}
        self._grid, self._type = parameters.grid, parameters.index_type

    def setup(self) -> list[str]:
        tiling, lines = self._tiling, [f"using Index = {self._type};"]
        if tiling.cluster > 1:
            lines += [f"const int rank = block % {tiling.cluster};", f"block /= {tiling.cluster};"]
        for number in self._grid[:-1]:
            lines.append(f"const Index tile{number} = peel_by(block, tiles{number});")
        lines += [f"const Index tile{number} = block;" for number in self._grid[-1:]]
        for number, dimension in enumerate(self._dimensions):
            if dimension.lanes > 1:
                lane = f"threadIdx.x / {tiling.apart(number)} % {dimension.lanes}"
                lines.append(f"const int lane{number} = {lane};")
            if dimension.walk is Walk.GRID:
                lines += self._place(number, f"tile{number} * {dimension.tile}")
            elif dimension.walk is Walk.HELD:
                lines += self._place(
                    number, f"rank * {dimension.tile}" if dimension.blocks > 1 else "0"
                )
        return lines

    def loop(self, number: int) -> tuple[str, list[str]]:
        """Every thread takes as many turns, so the body may hold barriers."""
        dimension, start = self._dimensions[number], f"start{number}"
        first, step = "0", str(dimension.tile)
        if dimension.blocks > 1:
            first, step = f"tile{len(self._dimensions) - 1} * {step}", f"Index(splits) * {step}"
        test = f"{start} < Index(extent{number})"
        head = f"NO_UNROLL for (Index {start} = {first}; {test}; {start} += {step}) {{"
        return head, self._place(number, start)

    def step(self, mask: int, number: int) -> int:
        """From one point of a dimension to the next, in an array with these dimensions."""
        return self._tiling.points(mask >> number + 1 << number + 1) * (mask >> number & 1)

    def element(self, mask: int) -> str:
        steps = {n: self.step(mask, n) for n in members(mask) if self._dimensions[n].per_thread > 1}
        return " + ".join(f"e{n}" + f" * {step}" * (step > 1) for n, step in steps.items()) or "0"

    def each(self, mask: int, lines: list[str], vector: int | None = None) -> list[str]:
        """`lines` for each of the thread's points, or for each vector of the dimension `vector`."""
        loops = [
            f"EACH(e{n}, {d.per_thread}, {d.vector if n == vector else 1})"
            for n in members(mask)
            if (d := self._dimensions[n]).per_thread > 1
        ]
        return [" ".join([*loops, "{"]), *indented(lines), "}"] if loops or lines[1:] else lines

    def exists(self, mask: int) -> list[str]:
        return [
            f"exists{n}[{self._item(n)}]"
            for n in members(mask)
            if not self._dimensions[n].is_unrolled
        ]

    def within(self, box: Names) -> list[str]:
        return [f"within({self._at(axis)}, {name})" for axis, name in box]

    def is_first(self, mask: int) -> list[str]:
        """The conditions that pick one of all the threads that hold a point of these dimensions."""
        tiling, conditions = self._tiling, []
        for number, dimension in enumerate(self._dimensions):
            if not mask >> number & 1:
                counts_splits = tiling.split is not None and number == len(self._dimensions) - 1
                conditions += [f"lane{number} == 0"] * (dimension.lanes > 1)
                conditions += [f"tile{number} == 0"] * (
                    dimension.walk is Walk.GRID and not counts_splits
                )
                conditions += ["rank == 0"] * (dimension.walk is Walk.HELD and dimension.blocks > 1)
        busy = prod([dimension.lanes for dimension in self._dimensions])
        return conditions + [f"threadIdx.x < {busy}"] * (busy < tiling.threads)

    def position(self, position: Position, kind: str) -> str:
        terms = [f"{kind}({self._at(axis)}){_times(step, kind)}" for axis, step in position.steps]
        return " + ".join(terms + [f"{kind}({position.offset})"] * bool(position.offset))

    def address(
        self, operand: Operand, picks: Sequence[str], guards: list[str]
    ) -> tuple[list[str], str, list[str]]:
        """The lines that must come first, the address, and when it may be used."""
        name = operand.name
        terms = [f"{self._at(axis)}{_times(step, 'Index')}" for axis, step in operand.steps]
        address = f"{name} + ({' + '.join(terms)})" if terms else name
        if not operand.has_table:
            return [], address, guards
        row = (
            f"{' && '.join(guards) or 'true'} ? checked_row({picks[0]}, {name}_rows, failure) : -1"
        )
        return (
            [f"const i64 row = {row};"],
            f"{address} + row * {name}_stride",
            ["row >= 0", *picks[1:]],
        )

    def _item(self, number: int) -> str:
        dimension = self._dimensions[number]
        return (
            "0"
            if dimension.items == 1
            else f"e{number}" + f" / {dimension.vector}" * (dimension.vector > 1)
        )

    def _at(self, axis: int) -> str:
        dimension = self._dimensions[number := self._dimension_of[axis]]
        text = f"at{axis}[{self._item(number)}]"
        in_vector = dimension.vector > 1 and axis == dimension.axes[-1]
        return f"({text} + e{number} % {dimension.vector})" if in_vector else text

    def _place(self, number: int, start: str) -> list[str]:
        dimension = self._dimensions[number]
        (outermost, *inner), items = dimension.axes, dimension.items
        lane = f" + lane{number}" * (dimension.lanes > 1)
        body = [f"Index flat = {start} + (item * {dimension.lanes}{lane}) * {dimension.vector};"]
        lines = [f"Index {', '.join(f'at{axis}[{items}]' for axis in dimension.axes)};"]
        if not dimension.is_unrolled:
            lines.append(f"bool exists{number}[{items}];")
            body.append(f"exists{number}[item] = flat < Index(extent{number});")
            body.append(f"flat = lesser(flat, Index(extent{number}) - {dimension.vector});")
        body += [f"at{axis}[item] = peel_by(flat, axis{axis});" for axis in reversed(inner)]
        body.append(f"at{outermost}[item] = flat;")
        return [*lines, f"EACH(item, {items}, 1) {{", *indented(body), "}"]


def _times(step: str, kind: str) -> str:
    return f" * {kind}({step})" if step else ""
