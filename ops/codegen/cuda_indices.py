"""Writes where a thread is in each dimension of a tiling, and the addresses that follow from that.

For dimension d, `e{d}` counts the thread's points and `exists{d}` tells which of its vectors lie
within the extent. `at{a}` is each vector's index along axis a; past the end it repeats the last.
"""

from collections.abc import Sequence
from math import prod

from cuelist.engine.ir.affine import Access, Affine, Box
from cuelist.engine.ir.launch import FailureWord
from cuelist.engine.ir.nest import BoundNest
from cuelist.ops.codegen.parameters import Output, Struct, divisor
from cuelist.ops.codegen.schedules.structure import Structure, members
from cuelist.ops.codegen.schedules.tiling import Tiling, Walk
from cuelist.ops.codegen.terms import indented

MAX_NARROW_INDEX = 2**31 - 2**20  # leaves room for a tile past the end


class CudaIndices:
    """All that the text names becomes a member of `struct`."""

    def __init__(
        self, bound: BoundNest, tiling: Tiling, structure: Structure, struct: Struct
    ) -> None:
        self._bound, self._tiling, self._structure = bound, tiling, structure
        self._dimensions, self._members = tiling.dimensions, struct.members
        self._dimension_of = {axis: n for n, d in enumerate(self._dimensions) for axis in d.axes}
        self._names: dict[object, str] = {}
        self._grid = [n for n in tiling.order if self._dimensions[n].walk is Walk.GRID]
        self.blocks = tiling.cluster * prod([self._dimensions[n].block_count for n in self._grid])
        extents = bound.nest.extents
        reaches = [d.extent + d.tile * d.blocks for d in self._dimensions]
        reaches += [
            sum(abs(step) * extents[axis] for axis, step in a.address.steps)
            for a in bound.nest.accesses
        ]
        self._type = "i32" if max(reaches) < MAX_NARROW_INDEX else "i64"

    def setup(self) -> list[str]:
        tiling, lines = self._tiling, [f"using Index = {self._type};"]
        if tiling.cluster > 1:
            lines += [f"const int rank = block % {tiling.cluster};", f"block /= {tiling.cluster};"]
        for number in self._grid[:-1]:
            tiles = self._divisor(f"tiles{number}", self._dimensions[number].block_count)
            lines.append(f"const Index tile{number} = peel_by(block, {tiles});")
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
            self._members["splits"] = dimension.blocks
            first, step = f"tile{len(self._dimensions) - 1} * {step}", f"Index(splits) * {step}"
        test = f"{start} < {self._extent(number)}"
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

    def within(self, box: Box) -> list[str]:
        sides = []
        for side in box:
            name = self._name(side, "side")
            self._members[name] = [side[1], side[2] - side[1]]
            sides.append(f"within({self._at(side[0])}, {name})")
        return sides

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

    def vector_of(self, access: Access, picks: Sequence[int], mask: int) -> int | None:
        """The dimension along which the access moves whole vectors."""
        for number in members(mask):
            width = self._dimensions[number].vector
            if width > 1 and self._structure.is_vector(access, picks, number, width):
                return number
        return None

    def position(self, form: Affine, kind: str) -> str:
        terms = [
            f"{kind}({self._at(axis)}){self._times(axis, step, kind)}" for axis, step in form.steps
        ]
        if form.offset or not terms:
            name = self._name(("offset", form.offset), "offset")
            self._members[name] = form.offset
            terms.append(f"{kind}({name})")
        return " + ".join(terms)

    def address(
        self, access: Access, picks: Sequence[str], guards: list[str], is_store: bool
    ) -> tuple[list[str], str, list[str]]:
        """The lines that must come first, the address, and when it may be used."""
        name, origin = (
            self._name((access, is_store), "store" if is_store else "load"),
            self._bound.origin(access),
        )
        self._members[name] = Output(origin) if is_store else origin
        terms = [
            f"{self._at(axis)}{self._times(axis, step, 'Index')}"
            for axis, step in access.address.steps
        ]
        address = f"{name} + ({' + '.join(terms)})" if terms else name
        if not access.table:
            return [], address, guards
        self._members |= {
            f"{name}_rows": access.table[0],
            f"{name}_stride": access.table[1],
            "failure": FailureWord(),
        }
        row = (
            f"{' && '.join(guards) or 'true'} ? checked_row({picks[0]}, {name}_rows, failure) : -1"
        )
        return (
            [f"const i64 row = {row};"],
            f"{address} + row * {name}_stride",
            ["row >= 0", *picks[1:]],
        )

    def _name(self, key: object, stem: str) -> str:
        return self._names.setdefault(key, f"{stem}{len(self._names)}")

    def _times(self, axis: int, step: int, kind: str) -> str:
        """Operands with one stride share its member, and so the product."""
        if step == 1:
            return ""
        name = self._name(("step", axis, step), "step")
        self._members[name] = step
        return f" * {kind}({name})"

    def _extent(self, number: int) -> str:
        self._members[f"extent{number}"] = self._dimensions[number].extent
        return f"Index(extent{number})"

    def _divisor(self, name: str, value: int) -> str:
        self._members[name] = divisor(value)
        return name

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
        dimension, extents = self._dimensions[number], self._bound.nest.extents
        (outermost, *inner), items = dimension.axes, dimension.items
        lane = f" + lane{number}" * (dimension.lanes > 1)
        body = [f"Index flat = {start} + (item * {dimension.lanes}{lane}) * {dimension.vector};"]
        lines = [f"Index {', '.join(f'at{axis}[{items}]' for axis in dimension.axes)};"]
        if not dimension.is_unrolled:
            lines.append(f"bool exists{number}[{items}];")
            body.append(f"exists{number}[item] = flat < {self._extent(number)};")
            body.append(f"flat = lesser(flat, {self._extent(number)} - {dimension.vector});")
        for axis in reversed(inner):
            extent = self._divisor(f"axis{axis}", extents[axis])
            body.append(f"at{axis}[item] = peel_by(flat, {extent});")
        body.append(f"at{outermost}[item] = flat;")
        return [*lines, f"EACH(item, {items}, 1) {{", *indented(body), "}"]
