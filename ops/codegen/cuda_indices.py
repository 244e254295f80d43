"""Writes the index arithmetic of a nest's kernel, for cuda_nest.py.

It takes a tiling, and gives the CUDA that finds which points a thread holds, and the loops, bounds
checks and addresses for those points. For dimension 1 and axis 2, the generated names are:

    tile1       the block's number along the dimension, if that is on the grid
    start1      the first index of the current tile, if the dimension is a loop
    lane1       the thread's number along the dimension
    e1          the counter of an unrolled loop over the thread's points
    exists1[i]  whether the thread's item i lies within the extent
    at2[i]      the index along the axis at which item i starts

Past the end of the dimension, `at` repeats the last vector's index. Most loads therefore need no
bounds check. Stores and reductions test `exists` to leave those points out.
"""

from collections.abc import Sequence
from math import prod

from cuelist.ops.codegen.nest_parameters import (
    AccessMembers,
    IndexMembers,
    MemberNames,
    NestParameters,
)
from cuelist.ops.codegen.schedules.structure import dimensions_in
from cuelist.ops.codegen.schedules.tiling import Placement
from cuelist.ops.codegen.terms import indented


class CudaIndices:
    """Returns CUDA as lists of lines, as expressions, or as lists of conditions that must all hold.

    A `mask` is a set of dimensions, and a `number` is one dimension, as in schedules/tiling.py.
    """

    def __init__(self, parameters: NestParameters) -> None:
        self._tiling, self._dimensions = parameters.tiling, parameters.tiling.dimensions
        self._dimension_of = {axis: n for n, d in enumerate(self._dimensions) for axis in d.axes}
        self._grid, self._type = parameters.grid, parameters.index_type

    def setup(self) -> list[str]:
        """Return the kernel's first lines, which find the indices that no loop changes."""
        tiling, lines = self._tiling, [f"using Index = {self._type};"]
        if tiling.cluster > 1:
            lines += [f"const int rank = block % {tiling.cluster};", f"block /= {tiling.cluster};"]
        for number in self._grid[:-1]:
            lines.append(f"const Index tile{number} = peel_by(block, tiles{number});")
        lines += [f"const Index tile{number} = block;" for number in self._grid[-1:]]
        for number, dimension in enumerate(self._dimensions):
            if dimension.lanes > 1:
                lane = f"threadIdx.x / {tiling.lane_stride(number)} % {dimension.lanes}"
                lines.append(f"const int lane{number} = {lane};")
            if dimension.placement is Placement.GRID:
                lines += self._tile_indices(number, f"tile{number} * {dimension.tile}")
            elif dimension.placement is Placement.REGISTERS:
                lines += self._tile_indices(
                    number, f"rank * {dimension.tile}" if dimension.blocks > 1 else "0"
                )
        return lines

    def loop(self, number: int) -> tuple[str, list[str]]:
        """Return the head of the loop over a dimension, and the first lines of its body.

        All threads of a block make the same number of iterations, so the body may contain barriers.
        """
        dimension, start = self._dimensions[number], f"start{number}"
        first, step = "0", str(dimension.tile)
        if dimension.blocks > 1:
            # The blocks take tiles in turn. split.py has added a last dimension that counts them.
            first, step = f"tile{len(self._dimensions) - 1} * {step}", f"Index(splits) * {step}"
        test = f"{start} < Index(extent{number})"
        head = f"NO_UNROLL for (Index {start} = {first}; {test}; {start} += {step}) {{"
        return head, self._tile_indices(number, start)

    def array_stride(self, mask: int, number: int) -> int:
        """Return the stride along a dimension in the register array of a value with this mask.

        The array is row-major over the mask's dimensions. The stride is 0 for any other dimension.
        """
        if not mask >> number & 1:
            return 0
        later_dimensions = mask >> (number + 1) << (number + 1)
        return self._tiling.points_per_thread(later_dimensions)

    def element(self, mask: int) -> str:
        """Return the current point's subscript in such an array, as in "e0 * 4 + e1"."""
        steps = {
            n: self.array_stride(mask, n)
            for n in dimensions_in(mask)
            if self._dimensions[n].per_thread > 1
        }
        return " + ".join(f"e{n}" + f" * {step}" * (step > 1) for n, step in steps.items()) or "0"

    def each(self, mask: int, lines: list[str], vector: int | None = None) -> list[str]:
        """Wrap `lines` in unrolled loops over the thread's points in these dimensions.

        Along the dimension `vector`, if one is given, the loop advances a whole vector at a time.
        """
        loops = [
            f"EACH(e{n}, {d.per_thread}, {d.vector if n == vector else 1})"
            for n in dimensions_in(mask)
            if (d := self._dimensions[n]).per_thread > 1
        ]
        return [" ".join([*loops, "{"]), *indented(lines), "}"] if loops or lines[1:] else lines

    def exists(self, mask: int) -> list[str]:
        """Return the conditions that the current point lies within the extents."""
        return [
            f"exists{n}[{self._item(n)}]"
            for n in dimensions_in(mask)
            if not self._dimensions[n].is_unrolled
        ]

    def within(self, box: MemberNames) -> list[str]:
        """Return the conditions that the current point lies within a box."""
        return [f"within({self._at(axis)}, {name})" for axis, name in box]

    def is_storing_thread(self, mask: int) -> list[str]:
        """Return the conditions that choose one thread to store a value with this mask.

        Threads that differ only along other dimensions hold copies of the same element.
        """
        tiling, conditions = self._tiling, []
        for number, dimension in enumerate(self._dimensions):
            if mask >> number & 1:
                continue
            if dimension.lanes > 1:
                conditions.append(f"lane{number} == 0")
            # The blocks of a split reduction visit different points, so all of them store.
            counts_splits = tiling.split is not None and number == len(self._dimensions) - 1
            if dimension.placement is Placement.GRID and not counts_splits:
                conditions.append(f"tile{number} == 0")
            if dimension.placement is Placement.REGISTERS and dimension.blocks > 1:
                conditions.append("rank == 0")
        busy = prod([dimension.lanes for dimension in self._dimensions])
        if busy < tiling.threads:  # the spare threads repeat the work of the others
            conditions.append(f"threadIdx.x < {busy}")
        return conditions

    def position(self, position: IndexMembers, kind: str) -> str:
        """Return the value of an `Index` node at the current point, in the CUDA type `kind`."""
        terms = [f"{kind}({self._at(axis)}){_times(step, kind)}" for axis, step in position.steps]
        return " + ".join(terms + [f"{kind}({position.offset})"] * bool(position.offset))

    def address(
        self, operand: AccessMembers, index_values: Sequence[str], guards: list[str]
    ) -> tuple[list[str], str, list[str]]:
        """Return the lines that must come first, the address, and the conditions for using it.

        `guards` are the conditions so far. For a gather or a scatter, `index_values` has the index,
        which is checked here, and then for a scatter perhaps a flag that says whether to write.
        """
        name = operand.name
        terms = [f"{self._at(axis)}{_times(step, 'Index')}" for axis, step in operand.steps]
        address = f"{name} + ({' + '.join(terms)})" if terms else name
        if not operand.is_indirect:
            return [], address, guards
        condition = " && ".join(guards) or "true"
        row = f"{condition} ? checked_row({index_values[0]}, {name}_rows, failure) : -1"
        return (
            [f"const i64 row = {row};"],
            f"{address} + row * {name}_stride",
            ["row >= 0", *index_values[1:]],
        )

    def _item(self, number: int) -> str:
        """Return the subscript of the item that the current point of this dimension belongs to."""
        dimension = self._dimensions[number]
        return (
            "0"
            if dimension.items == 1
            else f"e{number}" + f" / {dimension.vector}" * (dimension.vector > 1)
        )

    def _at(self, axis: int) -> str:
        """Return the current point's index along an axis."""
        dimension = self._dimensions[number := self._dimension_of[axis]]
        text = f"at{axis}[{self._item(number)}]"
        in_vector = dimension.vector > 1 and axis == dimension.axes[-1]
        return f"({text} + e{number} % {dimension.vector})" if in_vector else text

    def _tile_indices(self, number: int, start: str) -> list[str]:
        """Return the lines that fill `at` and `exists` for the tile that begins at `start`."""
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
