"""The size of the tiles of linalg/tiles.cuh, and launches of the kernels that are built on them."""

from collections.abc import Mapping

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.ir.machine import has_fast_float64
from cuelist.engine.ir.target import Target
from cuelist.ops.codegen.kernel_source import Config
from cuelist.ops.codegen.parameters import Value
from cuelist.ops.codegen.plain_launch import Launcher

LARGE_TILE, SMALL_TILE = 64, 32
THREADS_PER_ROW = 4


def tile_size(target: Target, dtype: DType, columns: int) -> int:
    """The large tile, unless half of it would be empty or it does not fit in shared memory.

    Complex elements need too many registers for the large tile.
    """
    if dtype.kind == "c":
        return SMALL_TILE
    fits = _shared_bytes(LARGE_TILE, dtype) < target.shared_bytes
    return LARGE_TILE if fits and columns > SMALL_TILE else SMALL_TILE


def launch_on_tiles(
    launcher: Launcher,
    file: str,
    dtype: DType,
    tile: int,
    parameters: Mapping[str, Value],
    *,
    blocks: int,
    conjugates: bool = False,
) -> None:
    """With `conjugates`, the kernel conjugates the second operand of each product."""
    # Blocks of the large tile's size on one SM. Fewer of them leave each thread more registers.
    resident = {4: 2 if "cholesky" in file else 3, 8: 2, 16: 1}[dtype.itemsize]
    config: Config = {
        "Element": dtype,
        "TILE": tile,
        "USES_MMA": dtype == dtypes.float64 and has_fast_float64(launcher.target),
        "BLOCKS_PER_SM": resident * LARGE_TILE // tile,
        "CONJUGATES": conjugates and dtype.kind == "c",
    }
    threads, shared_bytes = THREADS_PER_ROW * tile, _shared_bytes(tile, dtype)
    launcher.launch(
        file, config, parameters, blocks=blocks, threads=threads, shared_bytes=shared_bytes
    )


def _shared_bytes(tile: int, dtype: DType) -> int:
    """Three padded tiles, and a `Divisor` of three numbers for each column."""
    return (3 * tile * (tile + 4) + 3 * tile) * dtype.itemsize
