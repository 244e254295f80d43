"""Writes a formula as a CUDA struct.

The text rests on types and on the kind of each stride, never on sizes, addresses or scalars.
kernels_cu/common/formula.cuh says how kernels use the struct.
"""

from collections.abc import Callable, Sequence

from cuelist.engine.ir.formula import Formula, Load, Term, without_first_axis
from cuelist.engine.ir.launch import FailureWord, ScalarWord
from cuelist.engine.ir.operation import Region, Role
from cuelist.engine.layout import Layout, Shape, merge_axes
from cuelist.ops.codegen.expression import Expression
from cuelist.ops.codegen.parameters import Output, Struct, Value, cuda_type

MAX_NAME_PARTS = 5

_METHODS = """\
  static constexpr int RANK = {rank};
  using Consumed = {consumed_type};
  template <int W> struct Inputs {{
{inputs}
  }};
  template <int W> DEVICE Inputs<W> load(const Point<RANK>& at) const {{
    return {{{loads}}};
  }}
  template <int W, class Produced = f32>
  DEVICE Vector<Consumed, W> apply(const Point<RANK>& at, const Inputs<W>& in,
                                   const Vector<Produced, W>& produced = {{}}) const {{
    Vector<Consumed, W> consumed = {{}};
{outputs}
    UNROLL for (int lane = 0; lane < W; ++lane) {{
{body}
    }}
{stores}
    return consumed;
  }}
"""


def operand_layouts(formula: Formula) -> list[Layout]:
    """The layout of each load, each store, and each table's first row."""
    loads = [node.region.layout for node in formula.nodes if isinstance(node, Load)]
    stores = [store.region.layout for store in formula.stores]
    return loads + stores + [without_first_axis(t.table.layout) for t in formula.terms if t.table]


def merged_axes(formula: Formula, axes: Sequence[int]) -> tuple[Shape, list[Shape]]:
    """These axes in as few as possible, with the strides of each of `operand_layouts`."""
    strides = [layout.select_axes(axes).strides for layout in operand_layouts(formula)]
    return merge_axes(tuple([formula.shape[axis] for axis in axes]), strides)


def formula_name(formula: Formula, *anchor: str) -> str:
    names = [t.operation.name for t in formula.terms if isinstance(t.operation, Expression)]
    parts = [*anchor, *dict.fromkeys(name for name in names if name != "copy")]
    if parts == ["map"]:
        return "copy" if formula.reads else "fill"
    return "_".join(parts[:MAX_NAME_PARTS]) + ("_etc" if len(parts) > MAX_NAME_PARTS else "")


class CudaFormula:
    """The formula over `shape`, where `strides` are those of its `operand_layouts`."""

    def __init__(self, formula: Formula, shape: Shape, strides: Sequence[Shape]) -> None:
        self._shape = shape
        self.struct = Struct("Formula")
        self._packed: list[tuple[Layout, Shape]] = []
        self.struct.methods = self._write(formula, iter(strides).__next__)

    @classmethod
    def over_grid(cls, formula: Formula, grid: Shape) -> "CudaFormula":
        """For work that follows a producer. Fusion has checked that each operand fits the grid."""
        reshaped = [layout.reshape(grid) for layout in operand_layouts(formula)]
        strides = [layout.strides_in_use for layout in reshaped if layout is not None]
        return cls(formula, grid, strides)

    @property
    def vector_width(self) -> int:
        """How many of the widest contiguous operand's elements fill 16 bytes."""
        return min(8, 16 // max([layout.dtype.itemsize for layout, _ in self._packed], default=4))

    def allows_vectors(self, width: int) -> bool:
        return self._shape[-1] % width == 0 and all(
            is_vector_aligned(layout, strides[:-1], width) for layout, strides in self._packed
        )

    def _operand(self, name: str, pointer: Region | Output, strides: Shape) -> str:
        layout = (pointer.region if isinstance(pointer, Output) else pointer).layout
        along = {0: "Along::Same", 1: "Along::Next"}.get(strides[-1], "Along::Strided")
        if strides[-1] == 1:
            self._packed.append((layout, strides))
        self.struct.members |= {name: pointer, f"{name}_strides": list(strides)}
        return f"operand<{along}>({name}, {name}_strides)"

    def _term(self, term: Term, number: int, table_strides: Shape) -> str:
        operation, members = term.operation, self.struct.members
        assert isinstance(operation, Expression)
        scalars = []
        for offset, dtype in enumerate(operation.scalar_types):
            members[f"scalar{number}_{offset}"] = ScalarWord(term.first_scalar + offset, dtype)
            scalars.append(f"scalar{number}_{offset}.value")
        table: dict[str, Value] = {}
        if term.table:
            name, layout = f"table{number}", term.table.layout
            table[name] = Output(term.table) if operation.role is Role.SCATTER else term.table
            table[f"{name}_strides"] = list(table_strides)
            table |= {f"{name}_extent": layout.shape[0], f"{name}_stride": layout.strides[0]}
        members |= table
        arguments = [f"v{argument}" for argument in term.arguments]
        return operation.expression(arguments, iter(scalars), f"table({', '.join(table)})")

    def _write(self, formula: Formula, next_strides: Callable[[], Shape]) -> str:
        inputs, loads, outputs, stores, body = [], [], [], [], []
        for number, node in enumerate(formula.nodes):
            if isinstance(node, Load):
                operand = self._operand(f"load{number}", node.region, next_strides())
                inputs.append(f"Vector<{cuda_type(node.dtype)}, W> v{number};")
                loads.append(f"{operand}.read<W>(at)")
        for number, (region, _) in enumerate(formula.stores):
            operand = self._operand(f"store{number}", Output(region), next_strides())
            outputs.append(f"Vector<{cuda_type(region.layout.dtype)}, W> out{number};")
            stores.append(f"{operand}.write<W>(at, out{number});")

        for number, node in enumerate(formula.nodes):
            if isinstance(node, Term):
                value = self._term(node, number, next_strides() if node.table else ())
            else:
                value = f"in.v{number}[lane]" if isinstance(node, Load) else "produced[lane]"
            body.append(f"const auto v{number} = cast<{cuda_type(node.dtype)}>({value});")
        body += [f"out{n}[lane] = v{store.node};" for n, store in enumerate(formula.stores)]
        consumed_type = "f32"
        if formula.consumed is not None:
            body.append(f"consumed[lane] = v{formula.consumed};")
            consumed_type = cuda_type(formula.nodes[formula.consumed].dtype)
        if any(term.table for term in formula.terms):
            self.struct.members["failure"] = FailureWord()

        return _METHODS.format(
            rank=len(self._shape),
            consumed_type=consumed_type,
            inputs=_indented(inputs, 4),
            loads=", ".join(loads),
            outputs=_indented(outputs, 4),
            body=_indented(body, 6),
            stores=_indented(stores, 4),
        )


def is_vector_aligned(layout: Layout, outer_strides: Sequence[int], width: int) -> bool:
    """Whether each run of `width` elements can move in aligned pieces of up to 16 bytes."""
    itemsize = layout.dtype.itemsize
    piece = min(16, width * itemsize)
    return not any(step % piece for step in (layout.offset, *(s * itemsize for s in outer_strides)))


def _indented(lines: Sequence[str], spaces: int) -> str:
    return "\n".join(" " * spaces + line for line in lines)
