"""Describes a kernel's parameters once, and derives both their C++ struct and its contents.

The two therefore cannot disagree. With float32 regions `x` and `y`,
`Struct("Parameters", x=x, y=Output(y), count=10)` gives:

    declarations():  struct Parameters { const f32* x; f32* y; i64 count; };
    words():         (x, y, 10)

The device replaces each region by its address at launch. Every member takes whole 8-byte words, and
tensor maps come first, so there is no padding between members.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.ir.launch import FailureWord, ScalarWord, TensorMap, Word
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import ceil_div


@frozen
class Output:
    """A pointer that the kernel writes through. A bare region is a pointer to const."""

    region: Region


@frozen
class Null:
    """A pointer that this launch does not use."""

    dtype: DType


class Struct:
    """A C++ struct with the values of its members, whose types follow from those values.

    An integer is an `i64`, a list is an array, and another `Struct` is a nested struct.
    """

    def __init__(self, name: str, /, **members: Value) -> None:
        self.name = name
        # Tensor maps need the strictest alignment, so they go first.
        maps = {key: v for key, v in members.items() if type(v) is not int and _holds_map(v)}
        self.members = maps | members
        self.methods = ""  # C++ text, which follows the members

    def declarations(self) -> str:
        """Return this struct's C++ definition, after those of the structs that it contains."""
        texts: dict[str, str] = {}
        self._declare(texts)
        return "".join(texts.values())

    def words(self) -> tuple[Word, ...]:
        """Return the members' values as a flat sequence, in the order that they have in memory."""
        words: list[Word] = []
        _add_words(self.members.values(), words)
        return tuple(words)

    def _declare(self, texts: dict[str, str]) -> None:
        members = [
            f"  i64 {name};\n" if type(value) is int else f"  {_member(name, value, texts)};\n"
            for name, value in self.members.items()
        ]
        text = f"struct {self.name} {{\n{''.join(members)}{self.methods}}};\n"
        first = texts.setdefault(self.name, text)
        assert first == text, f"{self.name} has two forms"


Value: TypeAlias = "Word | Output | Null | Struct | list[Value]"


def divisor(value: int) -> list[Value]:
    """Return the three words with which a kernel divides by `value` without a division.

    They are the value, its scaled reciprocal, and the shift that undoes the scale. `peel_by` in
    kernels_cu/common/types.cuh takes them.
    """
    shift = 31 + (value - 1).bit_length()
    return [value, ceil_div(1 << shift, value), shift]


def cuda_type(dtype: DType) -> str:
    return dtypes.TYPES[dtype].cuda_name


def _holds_map(value: Value) -> bool:
    if isinstance(value, Struct):
        return _holds_map(next(iter(value.members.values()), 0))
    return _holds_map(value[0]) if isinstance(value, list) else isinstance(value, TensorMap)


def _member(name: str, value: Value, texts: dict[str, str]) -> str:
    """Return a member's declaration, and add the definition of any struct in it to `texts`."""
    if isinstance(value, list):
        name = f"{name}[{len(value)}]"
        (member,) = {f"i64 {name}" if type(x) is int else _member(name, x, texts) for x in value}
        return member
    if isinstance(value, Struct):
        value._declare(texts)
        return f"{value.name} {name}"
    return f"{_type_of(value)} {name}"


def _type_of(value: Word | Output | Null) -> str:
    match value:
        case int():
            return "i64"
        case Region():
            return f"const {cuda_type(value.layout.dtype)}*"
        case Output():
            return f"{cuda_type(value.region.layout.dtype)}*"
        case Null():
            return f"{cuda_type(value.dtype)}*"
        case ScalarWord():
            return f"Scalar<{cuda_type(value.dtype)}>"
        case FailureWord():
            return "Failure*"
    return "TensorMap"


def _add_words(values: Iterable[Value], words: list[Word]) -> None:
    for value in values:
        if isinstance(value, int):
            words.append(value)
        elif isinstance(value, list):
            _add_words(value, words)
        elif isinstance(value, Struct):
            _add_words(value.members.values(), words)
        elif isinstance(value, Output):
            words.append(value.region)
        else:
            words.append(0 if isinstance(value, Null) else value)
