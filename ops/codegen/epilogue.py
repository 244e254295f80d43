"""Writes an epilogue as the CUDA struct `Formula`, which a handwritten kernel calls.

An epilogue is the element-wise nest that a product, attention or a random draw applies to each of
its results before it stores it. For `relu(a @ b + bias)`, the struct is in outline:

    struct Formula {
      const f32* load1; i64 load1_strides[3]; f32* store0; i64 store0_strides[3];
      Inputs<W> load(at);             // reads W elements of the bias
      auto apply(at, in, produced);   // stores relu(produced + bias) for those W elements
    };

The source depends on types, and on whether each operand's last stride is 0, 1 or something else.
Sizes, addresses and scalars are members, so they need no new kernel.
kernels_cu/common/formula.cuh says how kernels use the struct.
"""

from cuelist.engine.ir.affine import Access
from cuelist.engine.ir.launch import FailureWord
from cuelist.engine.ir.nest import BoundNest, Index, Load, Produced, Term
from cuelist.engine.layout import Layout, is_vector_aligned
from cuelist.ops.codegen.parameters import Output, Struct, Value, cuda_type
from cuelist.ops.codegen.terms import indented, scalar_members, term_expression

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
    """The `struct` for one nest, and the vector widths with which a kernel may call it."""

    def __init__(self, bound: BoundNest) -> None:
        self.struct = Struct("Formula")
        self._bound = bound
        self._axes = range(len(bound.nest.extents))
        self._contiguous: list[Layout] = []  # the operands with a stride of 1 along the last axis
        self.struct.methods = self._write()

    @property
    def vector_width(self) -> int:
        """The width worth trying first: 16 bytes of the widest type of any contiguous operand."""
        return min(8, 16 // max([layout.dtype.itemsize for layout in self._contiguous], default=4))

    def allows_vectors(self, width: int) -> bool:
        """Return whether this width divides the rows, and the contiguous operands are aligned."""
        return self._bound.nest.extents[-1] % width == 0 and all(
            is_vector_aligned(layout, layout.strides[:-1], width) for layout in self._contiguous
        )

    def _operand(self, name: str, access: Access, is_store: bool) -> str:
        """Add an access's members to the struct, and return its accessor in CUDA."""
        origin, strides = self._bound.origin(access), access.address.strides(self._axes)
        members: dict[str, Value] = {name: Output(origin) if is_store else origin}
        members[f"{name}_strides"] = list(strides)
        if access.table:
            members[f"{name}_extent"], members[f"{name}_stride"] = access.table
            self.struct.members |= members | {"failure": FailureWord()}
            return f"table({', '.join(members)})"
        self.struct.members |= members
        if strides[-1] == 1:
            self._contiguous.append(
                origin.layout._replace(shape=self._bound.nest.extents, strides=strides)
            )
        along = {0: "Along::Same", 1: "Along::Next"}.get(strides[-1], "Along::Strided")
        return f"operand<{along}>({', '.join(members)})"

    def _write(self) -> str:
        """Return the source of the struct's methods, and add the members that they use."""
        nest, members = self._bound.nest, self.struct.members
        inputs, loads, outputs, stores, body = [], [], [], [], []
        for number, node in enumerate(nest.nodes):
            arguments, kind = [f"v{argument}" for argument in node.arguments], cuda_type(node.dtype)
            if isinstance(node, Term):
                members |= scalar_members(node, self._bound)
                value = term_expression(node, arguments)
            elif isinstance(node, Index):
                members[f"index{number}"] = node.form.offset
                members[f"index{number}_steps"] = list(node.form.strides(self._axes))
                value = f"index{number} + position(at, lane, index{number}_steps)"
            elif isinstance(node, Load):
                operand = self._operand(f"load{number}", node.access, False)
                if arguments:  # a gather must wait for its index, so it cannot go in `load`
                    value = f"{operand}.read(at, lane, {arguments[0]}, failure)"
                else:
                    inputs.append(f"Vector<{kind}, W> v{number};")
                    loads.append(f"{operand}.read<W>(at)")
                    value = f"in.v{number}[lane]"
            else:
                assert isinstance(node, Produced)
                # A kernel with two results for each point passes W of one, and then W of the other.
                element = "W + lane" if node.half else "lane"
                value = f"cast<{kind}>(produced[{element}])"
            body.append(f"const {kind} v{number} = {value};")
        for number, (access, (stored, *index_nodes)) in enumerate(nest.stores):
            operand = self._operand(f"store{number}", access, True)
            if index_nodes:  # a scatter
                given = ", ".join(f"v{argument}" for argument in (stored, *index_nodes))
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
            result="" if nest.stores[0].access.table else " out0",
        )
