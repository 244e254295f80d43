"""Writes the form of an expression tree as the CUDA struct `Formula`.

A generic kernel calls `load(at)` for several points, and then `apply` for each. `at` has the
offset of every access, with the result's last. For add(multiply(a, 2), b), `load` gives
{in0[at[0]], in1[at[1]]}, and `apply` computes from those and stores to result[at[2]].
"""

from __future__ import annotations

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.ir.launch import FailureWord, ScalarWord
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import Layout
from cuelist.ops.codegen.parameters import Output, Struct, cuda_type
from cuelist.ops.quick.node import Form, NodeCode, TreeNode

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
    """The start of a slot, as a kernel's parameter."""
    return Region(slot, Layout(dtype, (), ()))


class Formula:
    """`root` is what the root's own CUDA may name. `finish` completes the struct."""

    def __init__(self, form: Form) -> None:
        self.struct = Struct("Formula")
        self.leaf_count = self.access_count = self.constant_count = self.code_size = 0
        self._scalar_count = 0
        self._names: list[str] = []
        self._inputs: dict[str, tuple[DType, str]] = {}
        self._body: list[str] = []
        root = self._code_of(form)
        self.struct.members["result"] = Output(pointer(self.leaf_count, root.dtype))
        self.root = root._replace(result=f"(result + at[{self.access_count}])")
        self.access_count += 1

    def kernel_name(self, kind: str) -> str:
        return "_".join([kind, *dict.fromkeys(self._names)][:MAX_NAME_PARTS])

    def finish(self, statements: str, more_parameters: str = "") -> Struct:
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
        self._inputs[name] = dtype, f"*{address}"
        return f"in.{name}"

    def _code_of(self, form: Form) -> NodeCode:
        node: TreeNode = form[0]
        accesses = [
            self._computed(item) if isinstance(item, tuple) else self._in_memory(item)
            for item in form[2:]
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
        return NodeCode(form[1], accesses, scalars, constants, "")

    def _computed(self, form: Form) -> _Access:
        code = self._code_of(form)
        value, kind = form[0].cuda_at_point(code), cuda_type(code.dtype)
        name = f"v{len(self._body)}"
        self._body.append(f"const {kind} {name} = cast<{kind}>({value});")
        return _Access(self, name, code.dtype)

    def _in_memory(self, dtype: DType | None) -> _Access:
        name, number = f"in{self.leaf_count}", self.access_count
        self.access_count += 1
        if dtype is None:
            return _Access(self, "", dtypes.int64, number)
        self.struct.members[name] = pointer(self.leaf_count, dtype)
        self.leaf_count += 1
        return _Access(self, name, dtype, number)


class _Access:
    """`name` is that of a pointer if the access has a `number`, and otherwise that of a value."""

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
