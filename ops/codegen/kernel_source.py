"""Builds the translation unit and the call for one of our kernels."""

from collections.abc import Mapping
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from cuelist.engine.dtypes import DType
from cuelist.engine.errors import ArgumentError
from cuelist.engine.ir.launch import KernelCall, KernelSource
from cuelist.ops.codegen.parameters import Struct, Value, cuda_type

Config: TypeAlias = dict[str, int | DType]
MAX_BLOCKS = 2**31 - 1


def kernel_call(
    name: str,
    file: str,
    config: Config,
    parameters: Mapping[str, Value],
    *,
    blocks: int,
    block: int | tuple[int, int],
    shared_bytes: int = 0,
    header: str = "common/formula.cuh",
) -> KernelCall:
    """The kernel in `file` finds two structs declared: `Config`, and `Parameters`, which it takes.

    `header` comes before those. Our kernels have a 1-D grid.
    """
    if blocks > MAX_BLOCKS:
        raise ArgumentError(f"{name} would need {blocks} blocks, more than a GPU allows.")
    struct = Struct("Parameters", **parameters)
    members = "".join(map(_member, config, config.values()))
    cluster = config.get("CLUSTER", 1)
    attribute = "" if cluster == 1 else f"__cluster_dims__({cluster}, 1, 1)"
    text = (
        f'#include "{header}"\n#define KERNEL_NAME {name}\n'
        f"#define CLUSTER_ATTRIBUTE {attribute}\n"
        f'struct Config {{\n{members}}};\n{struct.declarations()}#include "{file}"\n'
    )
    x, y = (block, 1) if isinstance(block, int) else block
    source = KernelSource(name, text)
    return KernelCall(source, (blocks, 1, 1), (x, y, 1), (struct.words(),), shared_bytes)


@lru_cache(maxsize=1024, typed=True)
def _member(key: str, value: int | DType) -> str:
    if isinstance(value, np.dtype):
        return f"  using {key} = {cuda_type(value)};\n"
    if isinstance(value, bool):
        return f"  static constexpr bool {key} = {str(value).lower()};\n"
    return f"  static constexpr int {key} = {value};\n"
