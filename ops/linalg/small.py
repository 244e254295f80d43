"""Lowers factorisations of up to 32 rows, or 16 complex ones. Each lane holds one row in
registers, and a warp takes several matrices if they are smaller. For many real right-hand sides,
each lane then takes one of those.
"""

from cuelist.engine.dtypes import DType
from cuelist.engine.ir.launch import FailureWord
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import ceil_div, power_of_two_above
from cuelist.ops.codegen.kernel_source import Config
from cuelist.ops.codegen.parameters import Output
from cuelist.ops.codegen.plain_launch import Launcher
from cuelist.ops.linalg.blocks import inputs

MAX_ORDER = 32
MAX_COLUMNS, THREADS = 16, 128  # a team of lanes solves for up to MAX_COLUMNS right-hand sides
# With more rows and more right-hand sides than this, it pays to give a lane to each of the latter.
FEW = 8


def max_order(dtype: DType) -> int:
    """Return the most rows that these kernels take."""
    return _elements_in(MAX_ORDER, dtype)


def cholesky(launcher: Launcher, a: Region, factor: Region) -> None:
    _launch(launcher, "linalg/small_cholesky.cu", a, a, 0, factor)


def solve(launcher: Launcher, a: Region, b: Region, x: Region) -> None:
    _, order, columns = b.layout.shape
    if min(order, columns) > FEW and b.layout.dtype.kind == "f":
        lanes = power_of_two_above(order)
        _launch(launcher, "linalg/small_solve_many.cu", a, b, columns, x, held=lanes)
    else:
        held = min(columns, _elements_in(MAX_COLUMNS, b.layout.dtype))
        _launch(launcher, "linalg/small_solve.cu", a, b, columns, x, held)


def signed_pivots(launcher: Launcher, a: Region, pivots: Region) -> None:
    _launch(launcher, "linalg/small_solve.cu", a, a, 0, pivots)


def _launch(
    launcher: Launcher, file: str, a: Region, b: Region, columns: int, result: Region, held: int = 0
) -> None:
    """`columns` counts the right-hand sides in `b`, and `held` those that one team takes."""
    batch, order, _ = a.layout.shape
    lanes, teams_per_matrix = power_of_two_above(order), ceil_div(columns, held) if held else 1
    config: Config = {"Element": a.layout.dtype, "N": order, "LANES": lanes, "COLUMNS": held}
    parameters = inputs(a=a, b=b)
    parameters |= {
        "columns": columns,
        "result": Output(result),
        "teams": batch * teams_per_matrix,
        "teams_per_matrix": teams_per_matrix,
        "failure": FailureWord(),
    }
    blocks = ceil_div(batch * teams_per_matrix * lanes, THREADS)
    launcher.launch(file, config, parameters, blocks=blocks, threads=THREADS)


def _elements_in(count: int, dtype: DType) -> int:
    """Return how many elements fit in the registers of `count` real numbers."""
    return count // 2 if dtype.kind == "c" else count
