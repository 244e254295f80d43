"""Writes a formula as a CUDA struct, and gives the words that fill it.

The text rests on types and on the kind of each stride, never on sizes, addresses or scalars.
kernels_cu/common/formula.cuh says how kernels use the struct.
"""

from collections.abc import Callable, Sequence

from cuelist.engine.ir.formula import Formula, Load, Term, without_first_axis
from cuelist.engine.ir.launch import FailureWord, ScalarWord, Word
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import Layout, Shape, merge_axes
from cuelist.ops.codegen.kernel_source import CUDA_TYPES
from cuelist.ops.elementwise.operation import ElementWise

MAX_NAME_PARTS = 5

_STRUCT = """\
struct Formula {{
  static constexpr int RANK = {rank};
  using Consumed = {consumed_type};
{fields}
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
}};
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
    names = [t.operation.name for t in formula.terms if isinstance(t.operation, ElementWise)]
    parts = [*anchor, *dict.fromkeys(name for name in names if name != "copy")]
    if parts == ["map"]:
        return "copy" if formula.reads else "fill"
    return "_".join(parts[:MAX_NAME_PARTS]) + ("_etc" if len(parts) > MAX_NAME_PARTS else "")


class CudaFormula:
    """The formula over `shape`, where `strides` are those of its `operand_layouts`."""

    def __init__(self, formula: Formula, shape: Shape, strides: Sequence[Shape]) -> None:
        self.words: list[Word] = []
        self._shape = shape
        self._fields: list[str] = []
        self._packed: list[tuple[Layout, Shape]] = []
        self.text = self._write(formula, iter(strides).__next__)

    @classmethod
    def over_grid(cls, formula: Formula, grid: Shape) -> "CudaFormula":
        """For work that follows a producer. Fusion has checked that each operand fits the grid."""
        reshaped = [layout.reshape(grid) for layout in operand_layouts(formula)]
        strides = [
            tuple([s if n > 1 else 0 for n, s in zip(grid, layout.strides, strict=True)])
            for layout in reshaped
            if layout is not None
        ]
        return cls(formula, grid, strides)

    @property
    def vector_width(self) -> int:
        """How many of the widest contiguous operand's elements fill 16 bytes."""
        return min(8, 16 // max([layout.dtype.itemsize for layout, _ in self._packed], default=4))

    def allows_vectors(self, width: int) -> bool:
        return self._shape[-1] % width == 0 and all(
            is_vector_aligned(layout, strides[:-1], width) for layout, strides in self._packed
        )

    def _operand(self, name: str, region: Region, strides: Shape) -> None:
        along = {0: "Along::Same", 1: "Along::Next"}.get(strides[-1], "Along::Strided")
        if strides[-1] == 1:
            self._packed.append((region.layout, strides))
        self._fields.append(f"Operand<{CUDA_TYPES[region.layout.dtype]}, RANK, {along}> {name};")
        self.words += [region, *strides]

    def _term(self, term: Term, number: int, table_strides: Shape) -> str:
        operation = term.operation
        assert isinstance(operation, ElementWise)
        scalars = []
        for offset, dtype in enumerate(operation.scalar_types):
            self._fields.append(f"Scalar<{CUDA_TYPES[dtype]}> scalar{number}_{offset};")
            self.words.append(ScalarWord(term.first_scalar + offset))
            scalars.append(f"scalar{number}_{offset}.value")
        if term.table:
            layout = term.table.layout
            self._fields.append(f"Table<{CUDA_TYPES[layout.dtype]}, RANK> table{number};")
            self.words += [term.table, *table_strides, layout.shape[0], layout.strides[0]]
        arguments = [f"v{argument}" for argument in term.arguments]
        return operation.expression(arguments, iter(scalars), f"table{number}")

    def _write(self, formula: Formula, next_strides: Callable[[], Shape]) -> str:
        inputs, loads, outputs, stores, body = [], [], [], [], []
        for number, node in enumerate(formula.nodes):
            if isinstance(node, Load):
                self._operand(f"load{number}", node.region, next_strides())
                inputs.append(f"Vector<{CUDA_TYPES[node.dtype]}, W> v{number};")
                loads.append(f"load{number}.read<W>(at)")
        for number, (region, _) in enumerate(formula.stores):
            self._operand(f"store{number}", region, next_strides())
            outputs.append(f"Vector<{CUDA_TYPES[region.layout.dtype]}, W> out{number};")
            stores.append(f"store{number}.write<W>(at, out{number});")

        for number, node in enumerate(formula.nodes):
            if isinstance(node, Term):
                value = self._term(node, number, next_strides() if node.table else ())
            else:
                value = f"in.v{number}[lane]" if isinstance(node, Load) else "produced[lane]"
            body.append(f"const auto v{number} = cast<{CUDA_TYPES[node.dtype]}>({value});")
        body += [f"out{n}[lane] = v{store.node};" for n, store in enumerate(formula.stores)]
        consumed_type = "f32"
        if formula.consumed is not None:
            body.append(f"consumed[lane] = v{formula.consumed};")
            consumed_type = CUDA_TYPES[formula.nodes[formula.consumed].dtype]
        if any(term.table for term in formula.terms):
            self._fields.append("Failure* failure;")
            self.words.append(FailureWord())

        return _STRUCT.format(
            rank=len(self._shape),
            consumed_type=consumed_type,
            fields=_indented(self._fields, 2),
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
