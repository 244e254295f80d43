"""Builds the source that NVRTC compiles for one kernel, and the call that launches it.

It takes the name of a file in kernels_cu/, compile-time constants, and run-time parameters. With
`{"THREADS": 256}` and `{"count": 1000}` the source is:

    #include "common/formula.cuh"
    #define KERNEL_NAME ...
    #define CLUSTER_ATTRIBUTE
    struct Config { static constexpr int THREADS = 256; };
    struct Parameters { i64 count; };
    #include "the/file.cu"

The 1000 is not in the source, so another count reuses the compiled kernel.
"""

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
    """Return the call of the kernel in `file`, on a one-dimensional grid of `blocks`.

    `config` becomes the struct `Config`, in which a dtype is a type alias. Its entry "CLUSTER", if
    there is one, also sets the size of a cluster. `parameters` becomes the struct `Parameters`,
    which is the kernel's only argument. `header` is included first, and must declare all that those
    two structs use.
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
    if "c64" in text or "c128" in text:  # other kernels are spared the time to compile this
        text = f'#include "common/complex_functions.cuh"\n{text}'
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
