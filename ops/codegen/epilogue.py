"""Writes the nest that follows a product or a draw as the CUDA struct `Formula`.

The text rests on types and on the kind of each stride, never on sizes, addresses or scalars.
kernels_cu/common/formula.cuh says how kernels use the struct.
"""

from cuelist.engine.ir.affine import Access
from cuelist.engine.ir.launch import FailureWord
from cuelist.engine.ir.nest import BoundNest, Index, Load, Produced, Term
from cuelist.engine.layout import Layout, is_vector_aligned
from cuelist.ops.codegen.parameters import Output, Struct, Value, cuda_type
from cuelist.ops.codegen.terms import indented, term_text

_METHODS = """\
  template <int W> struct Inputs {{
{inputs}
  }};
  template <int W> DEVICE Inputs<W> load(const Point<{rank}>& at) const {{
    return {{{loads}}};
  }}
  template <int W, bool STORES = true, class Produced, int COUNT>
  DEVICE auto apply(const Point<{rank}>& at, const Inputs<W>& in,
                    const Vector<Produced, COUNT>& produced) const {{
{outputs}
    UNROLL for (int lane = 0; lane < W; ++lane) {{
{body}
    }}
    if constexpr (STORES) {{
{stores}
    }}
    return{result};
  }}
"""


class Epilogue:
    def __init__(self, bound: BoundNest) -> None:
        self.struct = Struct("Formula")
        self._bound = bound
        self._axes = range(len(bound.nest.extents))
        self._packed: list[Layout] = []
        self.struct.methods = self._write()

    @property
    def vector_width(self) -> int:
        """How many of the widest contiguous operand's elements fill 16 bytes."""
        return min(8, 16 // max([layout.dtype.itemsize for layout in self._packed], default=4))

    def allows_vectors(self, width: int) -> bool:
        return self._bound.nest.extents[-1] % width == 0 and all(
            is_vector_aligned(layout, layout.strides[:-1], width) for layout in self._packed
        )

    def _operand(self, name: str, access: Access, is_store: bool) -> str:
        origin, strides = self._bound.origin(access), access.address.strides(self._axes)
        members: dict[str, Value] = {name: Output(origin) if is_store else origin}
        members[f"{name}_strides"] = list(strides)
        if access.table:
            members[f"{name}_extent"], members[f"{name}_stride"] = access.table
            self.struct.members |= members | {"failure": FailureWord()}
            return f"table({', '.join(members)})"
        self.struct.members |= members
        if strides[-1] == 1:
            self._packed.append(
                origin.layout._replace(shape=self._bound.nest.extents, strides=strides)
            )
        along = {0: "Along::Same", 1: "Along::Next"}.get(strides[-1], "Along::Strided")
        return f"operand<{along}>({', '.join(members)})"

    def _write(self) -> str:
        nest, members = self._bound.nest, self.struct.members
        inputs, loads, outputs, stores, body = [], [], [], [], []
        for number, node in enumerate(nest.nodes):
            arguments, kind = [f"v{argument}" for argument in node.arguments], cuda_type(node.dtype)
            if isinstance(node, Term):
                value = term_text(node, arguments, self._bound, self.struct)
            elif isinstance(node, Index):
                members[f"index{number}"] = node.form.offset
                members[f"index{number}_steps"] = list(node.form.strides(self._axes))
                value = f"index{number} + position(at, lane, index{number}_steps)"
            elif isinstance(node, Load):
                operand = self._operand(f"load{number}", node.access, False)
                if arguments:
                    value = f"{operand}.read(at, lane, {arguments[0]}, failure)"
                else:
                    inputs.append(f"Vector<{kind}, W> v{number};")
                    loads.append(f"{operand}.read<W>(at)")
                    value = f"in.v{number}[lane]"
            else:
                assert isinstance(node, Produced)
                value = f"cast<{kind}>(produced[{'W + ' * node.half}lane])"
            body.append(f"const {kind} v{number} = {value};")
        for number, (access, (stored, *picks)) in enumerate(nest.stores):
            operand = self._operand(f"store{number}", access, True)
            if picks:
                given = ", ".join(f"v{argument}" for argument in (stored, *picks))
                body.append(f"{operand}.write(at, lane, failure, {given});")
            else:
                outputs.append(f"Vector<{cuda_type(access.dtype)}, W> out{number};")
                body.append(f"out{number}[lane] = v{stored};")
                stores.append(f"{operand}.write<W>(at, out{number});")
        return _METHODS.format(
            rank=len(self._axes),
            inputs="\n".join(indented(inputs, 4)),
            loads=", ".join(loads),
            outputs="\n".join(indented(outputs, 4)),
            body="\n".join(indented(body, 6)),
            stores="\n".join(indented(stores, 6)),
            result=" out0" * (not nest.stores[0].access.table),
        )
