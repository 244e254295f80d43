"""Reads the parameters of a user's kernel from its source. This needs no compiler."""

import re
from typing import NamedTuple

from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError
from cuelist.engine.ir.launch import KernelSource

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
_VECTORS = {  # the element, and the alignment
    **{f"{name}{count}": (name, 4 * count) for name in ("float", "int") for count in (2, 4)},
    **{f"{name}2": (name, 4) for name in ("__half", "half", "__nv_bfloat16", "nv_bfloat16")},
    "double2": ("double", 16),
}
_KEYWORDS = {word for spelling in _TYPES for word in spelling.split()} | {"int", "signed"}
_QUALIFIERS = {"const", "volatile", "__restrict__", "__restrict", "__grid_constant__", "std"}
_NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_KERNEL = re.compile(
    r"(?:template\s*<(?P<template>[^<>]*)>[\w\s]*?)?"
    r"__global__[\w\s]*?(?P<name>\w+)\s*\((?P<parameters>[^()]*)\)"
)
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
        """With no header for 16-bit floats, a kernel may take their bits as unsigned short.

        It takes complex numbers as float2 or double2, which have their size as their alignment.
        """
        if dtype in dtypes.COMPLEXES and self.alignment == dtype.itemsize:
            dtype = dtypes.real_type(dtype)
        as_bits = self.type_name == "uint16" and dtype in dtypes.HALF_FLOATS
        return as_bits or self.type_name in ("void", dtype.name)


def parameters_of(source: KernelSource) -> tuple[Parameter, ...]:
    defined = [re.sub(r"^-D\s*(\w+)=", r"#define \1 ", option) for option in source.options]
    code = _NOT_CODE.sub(" ", "\n".join([*defined, *dict(source.headers).values(), source.text]))
    code = re.sub(
        r"__(launch_bounds|maxnreg|cluster_dims)__\s*\((?:[^()]|\([^()]*\))*\)", " ", code
    )
    kernels = {match["name"]: match for match in _KERNEL.finditer(code)}
    qualified, _, arguments = source.name.partition("<")
    if (kernel := kernels.get(qualified.split("::")[-1].strip())) is None:
        found = ", ".join(kernels) or "none"
        raise ArgumentError(
            f"The source has no __global__ function {source.name!r}. It has: {found}."
        )
    aliases = {match["name"]: match["type"] for rule in _ALIASES for match in rule.finditer(code)}
    if kernel["template"]:
        aliases |= _template_types(kernel, arguments.rpartition(">")[0], bool(arguments))
    texts = [" ".join(text.split()) for text in kernel["parameters"].split(",")]
    return () if texts in ([""], ["void"]) else tuple([_parse(text, aliases) for text in texts])


def _template_types(kernel: re.Match[str], arguments: str, is_instance: bool) -> dict[str, str]:
    if not is_instance:
        raise ArgumentError(
            f"{kernel['name']} is a template. Name an instance: {kernel['name']}<...>."
        )
    declared = [text.partition("=") for text in kernel["template"].split(",")]
    return {
        head.split()[-1]: given.strip() or default
        for (head, _, default), given in zip(
            declared, arguments.split(",") + [""] * len(declared), strict=False
        )
        if head.split()[:1] in (["typename"], ["class"])
    }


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
        element, alignment = _VECTORS[words[0]]
        words = [element]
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
    return [word] if word in _KEYWORDS else re.findall(r"\w+", aliases.get(word, word))
