"""Writes an expression tree as the CUDA struct `Formula`, which a generic kernel calls.

It takes the tree's signature. For add(multiply(a, 2), b) the struct is, less its casts:

    struct Formula {
      const f32* in0; Scalar<f32> scalar0; const f32* in1; f32* result;
      struct Inputs { f32 in0; f32 in1; };
      Inputs load(at) { return {*(in0 + at[0]), *(in1 + at[1])}; }
      void apply(in, at, constants) {
        const f32 v0 = op::multiply(in.in0, scalar0.value);
        *(result + at[2]) = op::add(v0, in.in1);
      }
    };

`at` holds the offset of each access at one point, with the result's last. A kernel calls `load` for
several points before it calls `apply` for any, so that their loads are in flight together.
"""

from __future__ import annotations

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.ir.launch import FailureWord, ScalarWord
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import Layout
from cuelist.ops.codegen.parameters import Output, Struct, cuda_type
from cuelist.ops.quick.node import NodeCode, TreeNode, TreeSignature

MAX_NAME_PARTS = 5

_METHODS = """\
  struct Inputs {{
{inputs}  }};
  DEVICE Inputs load(const Config::Index* at) const {{
    return {{{loads}}};
  }}
  DEVICE void apply(const Inputs& in, const Config::Index* at, const i64* constants{more}) const {{
{body}  }}
"""


def pointer(slot: int, dtype: DType) -> Region:
    """Return the kernel parameter that points to the start of a slot."""
    return Region(slot, Layout(dtype, (), ()))


class Formula:
    """Builds the struct in two steps.

    The constructor writes the code of every node but the root. The caller then writes the root's
    code from the expressions in `root`, and passes it to `finish`.
    """

    def __init__(self, signature: TreeSignature) -> None:
        self.struct = Struct("Formula")
        self.leaf_count = self.access_count = self.constant_count = self.code_size = 0
        self._scalar_count = 0
        self._names: list[str] = []
        self._inputs: dict[str, tuple[DType, str]] = {}  # each member of `Inputs`, and its load
        self._body: list[str] = []
        root = self._code_of(signature)
        self.struct.members["result"] = Output(pointer(self.leaf_count, root.dtype))
        self.root = root._replace(result=f"(result + at[{self.access_count}])")
        self.access_count += 1

    def kernel_name(self, kind: str) -> str:
        return "_".join([kind, *dict.fromkeys(self._names)][:MAX_NAME_PARTS])

    def finish(self, statements: str, more_parameters: str = "") -> Struct:
        """Return the struct, with `statements` at the end of `apply`.

        `more_parameters` is appended to the parameter list of `apply`, so it starts with a comma.
        """
        body = "".join(f"    {line}\n" for line in (*self._body, statements))
        if "failure" in body:
            self.struct.members["failure"] = FailureWord()
        self.struct.methods = _METHODS.format(
            inputs="".join(f"    {cuda_type(t)} {n};\n" for n, (t, _) in self._inputs.items()),
            loads=", ".join(load for _, load in self._inputs.values()),
            more=more_parameters,
            body=body,
        )
        return self.struct

    def load_ahead(self, name: str, dtype: DType, address: str) -> str:
        """Make `load` read this address, and return the value's name within `apply`."""
        self._inputs[name] = dtype, f"*{address}"
        return f"in.{name}"

    def _code_of(self, signature: TreeSignature) -> NodeCode:
        """Write a node's subtrees, and number its accesses, scalars and constants."""
        node: TreeNode = signature[0]
        accesses = [
            self._computed(item) if isinstance(item, tuple) else self._in_memory(item)
            for item in signature[2:]
        ]
        scalars = []
        for dtype in node.scalar_types:
            name = f"scalar{self._scalar_count}"
            self.struct.members[name] = ScalarWord(self._scalar_count, dtype)
            self._scalar_count += 1
            scalars.append(f"{name}.value")
        first = self.constant_count
        self.constant_count += node.constant_count(len(accesses))
        self.code_size += node.code_size
        self._names.append(node.name)
        constants = [f"constants[{number}]" for number in range(first, self.constant_count)]
        return NodeCode(signature[1], accesses, scalars, constants, "")

    def _computed(self, signature: TreeSignature) -> _FormulaOperand:
        """Add the statement that computes an inlined subtree."""
        code = self._code_of(signature)
        value, kind = signature[0].cuda_at_point(code), cuda_type(code.dtype)
        name = f"v{len(self._body)}"
        self._body.append(f"const {kind} {name} = cast<{kind}>({value});")
        return _FormulaOperand(self, name, code.dtype)

    def _in_memory(self, dtype: DType | None) -> _FormulaOperand:
        """Number the next access, and add its pointer unless it is only a position."""
        name, number = f"in{self.leaf_count}", self.access_count
        self.access_count += 1
        if dtype is None:
            return _FormulaOperand(self, "", dtypes.int64, number)
        self.struct.members[name] = pointer(self.leaf_count, dtype)
        self.leaf_count += 1
        return _FormulaOperand(self, name, dtype, number)


class _FormulaOperand:
    """Implements `OperandCode`.

    For an access, `number` is its subscript in `at`, and `name` is its pointer. For an inlined
    subtree, `number` is None, and `name` is the variable that holds its value.
    """

    def __init__(
        self, formula: Formula, name: str, dtype: DType, number: int | None = None
    ) -> None:
        self._formula, self._name, self.dtype, self._number = formula, name, dtype, number

    def value(self) -> str:
        if self._number is None:
            return self._name
        return self._formula.load_ahead(self._name, self.dtype, self.address())

    def address(self) -> str:
        return f"({self._name} + {self.position()})"

    def position(self) -> str:
        return f"at[{self._number}]"
