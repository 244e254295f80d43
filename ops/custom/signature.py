"""Reads the parameters of a user's kernel from its source. This needs no compiler."""

import re
from typing import NamedTuple

from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError

# Each C type, and the NumPy type with its bits.
_SPELLINGS = {
    "float64": ("double",),
    "float32": ("float",),
    "float16": ("__half", "half"),
    "bfloat16": ("__nv_bfloat16", "nv_bfloat16"),
    "bool": ("bool",),
    "int8": ("char", "int8_t"),
    "uint8": ("char unsigned", "uint8_t"),
    "int16": ("short", "int16_t"),
    "uint16": ("short unsigned", "uint16_t"),
    "int32": ("", "int32_t"),
    "uint32": ("unsigned", "uint32_t"),
    "int64": ("long", "long long", "int64_t", "ptrdiff_t"),
    "uint64": ("long unsigned", "long long unsigned", "uint64_t", "size_t"),
    "void": ("void",),
}
_TYPES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
_VECTORS = {"float2": "float", "float4": "float", "double2": "double", "int2": "int", "int4": "int"}
_KEYWORDS = {word for spelling in _TYPES for word in spelling.split()} | {"int", "signed"}
_QUALIFIERS = {"const", "volatile", "__restrict__", "__restrict", "__grid_constant__", "std"}
_NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_ALIASES = (
    re.compile(r"\btypedef\s+(?P<type>[\w\s]+?)\s+(?P<name>\w+)\s*;"),
    re.compile(r"\busing\s+(?P<name>\w+)\s*=\s*(?P<type>[\w\s]+);"),
    re.compile(r"#\s*define[ \t]+(?P<name>\w+)[ \t]+(?P<type>[A-Za-z_][\w \t]*)\r?$", re.MULTILINE),
)


class Parameter(NamedTuple):
    """`type_name` is NumPy's name for the value, or for what the pointer points to."""

    text: str
    type_name: str
    is_pointer: bool
    is_const: bool
    alignment: int = 1

    def takes(self, dtype: dtypes.DType) -> bool:
        """With no header for 16-bit floats, a kernel may take their bits as unsigned short."""
        as_bits = self.type_name == "uint16" and dtype in dtypes.HALF_FLOATS
        return as_bits or self.type_name in ("void", dtype.name)


def parameters_of(source: str, name: str) -> tuple[Parameter, ...]:
    code = _NOT_CODE.sub(" ", source)
    code = re.sub(
        r"__(launch_bounds|maxnreg|cluster_dims)__\s*\((?:[^()]|\([^()]*\))*\)", " ", code
    )
    kernels = dict(re.findall(r"__global__[\w\s]*?(\w+)\s*\(([^()]*)\)", code))
    if name not in kernels:
        found = ", ".join(kernels) or "none"
        raise ArgumentError(f"The source has no __global__ function {name!r}. It has: {found}.")
    aliases = {match["name"]: match["type"] for rule in _ALIASES for match in rule.finditer(code)}
    texts = [" ".join(text.split()) for text in kernels[name].split(",")]
    return () if texts in ([""], ["void"]) else tuple([_parse(text, aliases) for text in texts])


def _parse(text: str, aliases: dict[str, str]) -> Parameter:
    declaration = text.split("=", maxsplit=1)[0]
    pointee, star, rest = re.sub(r"\w*\s*\[[^\]]*\]", "*", declaration).partition("*")
    words = re.findall(r"\w+", pointee)
    if not star and len(words) > 1 and words[-1] not in _KEYWORDS:
        words.pop()  # the parameter's name
    for _ in aliases:
        words = [part for word in words for part in _expand(word, aliases)]
    is_const, alignment = "const" in words, 1
    words = [word for word in words if word not in _QUALIFIERS]
    if star and words and words[0] in _VECTORS:
        alignment = int(words[0][-1]) * (8 if words[0] == "double2" else 4)
        words = [_VECTORS[words[0]]]
    type_name = _TYPES.get(
        " ".join(sorted(word for word in words if word not in ("int", "signed")))
    )
    if not words or type_name is None or "*" in rest or "&" in declaration:
        raise ArgumentError(
            f"The parameter '{text}' has a type that cannot be checked. A kernel takes numbers "
            "(float, double, int, long long, bool, ...) and pointers to them."
        )
    return Parameter(text, type_name, bool(star), is_const, alignment)


def _expand(word: str, aliases: dict[str, str]) -> list[str]:
    return [word] if word in _KEYWORDS else aliases.get(word, word).split()
