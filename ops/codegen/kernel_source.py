"""Builds the translation unit for one of our kernels."""

from collections.abc import Mapping, Sequence

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import ArgumentError
from cuelist.engine.ir.launch import KernelCall, KernelSource, Word

CUDA_TYPES = {
    dtypes.float64: "f64",
    dtypes.float32: "f32",
    dtypes.float16: "f16",
    dtypes.bfloat16: "bf16",
    dtypes.int64: "i64",
    dtypes.int32: "i32",
    dtypes.uint8: "u8",
    dtypes.boolean: "bool",
}
MAX_BLOCKS = 2**31 - 1


def kernel_source(
    name: str, file: str, config: Mapping[str, int | DType], generated: str = ""
) -> KernelSource:
    """The kernel in `file` sees `config` as the members of `Config`, and `generated` before it."""
    members = "".join(f"  {_member(key, value)};\n" for key, value in config.items())
    cluster = config.get("CLUSTER", 1)
    attribute = "" if cluster == 1 else f"__cluster_dims__({cluster}, 1, 1)"
    text = (
        f'#include "common/formula.cuh"\n#define KERNEL_NAME {name}\n'
        f"#define CLUSTER_ATTRIBUTE {attribute}\n"
        f'struct Config {{\n{members}}};\n{generated}#include "{file}"\n'
    )
    return KernelSource(name, text)


def kernel_call(
    source: KernelSource,
    blocks: int,
    block: int | tuple[int, int],
    words: Sequence[Word],
    shared_bytes: int = 0,
) -> KernelCall:
    """Our kernels have a 1-D grid, and one parameter: a struct of 8-byte words."""
    if blocks > MAX_BLOCKS:
        raise ArgumentError(f"{source.name} would need {blocks} blocks, more than a GPU allows.")
    x, y = (block, 1) if isinstance(block, int) else block
    return KernelCall(source, (blocks, 1, 1), (x, y, 1), (tuple(words),), shared_bytes)


def _member(key: str, value: int | DType) -> str:
    if isinstance(value, np.dtype):
        return f"using {key} = {CUDA_TYPES[value]}"
    if isinstance(value, bool):
        return f"static constexpr bool {key} = {str(value).lower()}"
    return f"static constexpr int {key} = {value}"
