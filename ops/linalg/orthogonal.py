"""Lowers QR, SVD and eigh to one launch each, with a block for each matrix of the batch."""

from cuelist.engine.ir.launch import FailureWord
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import Shape, ceil_div, power_of_two_above
from cuelist.ops.codegen.kernel_source import Config
from cuelist.ops.codegen.parameters import Null, Output, Value
from cuelist.ops.codegen.plain_launch import Launcher
from cuelist.ops.linalg.blocks import inputs, outputs, pitch, transposed
from cuelist.ops.linalg.meaning import EIGH_NOT_CONVERGED, SVD_NOT_CONVERGED

WARP, MAX_THREADS = 32, 1024
FEWEST_LANES, ROWS_PER_LANE = 4, 16
STATIC_SHARED_BYTES = 1 << 10

# A library spreads one matrix over the whole GPU, and takes those of a batch in turn. A block for
# each is quicker while a matrix has at most this many elements for each matrix of the batch.
MAX_ELEMENTS_PER_MATRIX_IN_BATCH = 1 << 13


# Both matrices of eigh's kernel must fit in the shared memory of every GPU, in float64.
MAX_EIGH_ORDER = 32


def suits_one_block(shape: Shape, *, full: bool) -> bool:
    """`full` says that the square factor on the long side is wanted too."""
    batch, rows, columns = shape
    elements = max(rows, columns) ** 2 if full else rows * columns
    return elements <= batch * MAX_ELEMENTS_PER_MATRIX_IN_BATCH


def qr(launcher: Launcher, a: Region, q: Region, r: Region) -> None:
    (_, rows, columns), inner = a.layout.shape, q.layout.shape[2]
    dtype = a.layout.dtype
    lanes, teams = _lanes_and_teams(rows, max(columns, inner))
    workspace = pitch(dtype, rows) * (columns + teams) + pitch(dtype, columns)
    parameters = outputs(q=q, r=r) | {"inner": inner}
    _launch(launcher, "linalg/qr.cu", a, parameters, lanes, teams, workspace)


def svd(launcher: Launcher, a: Region, *results: Region) -> None:
    """`results` are U, the values and Vh; or the values alone."""
    if a.layout.shape[1] < a.layout.shape[2]:  # the kernel takes tall matrices
        a = transposed(a)
        results = tuple(transposed(x) if len(x.layout.shape) == 3 else x for x in results[::-1])
    dtype, (_, rows, columns) = a.layout.dtype, a.layout.shape
    lanes, teams = _lanes_and_teams(rows, columns // 2)  # a team rotates a pair of columns
    workspace = (
        pitch(dtype, rows) * columns + pitch(dtype, columns) * columns + 3 * pitch(dtype, columns)
    )
    parameters: dict[str, Value]
    if len(results) == 1:
        (values,), inner = results, 0
        parameters = {"u": Null(dtype), "vh": Null(dtype)}
        parameters |= {"u_strides": [0, 0, 0], "vh_strides": [0, 0, 0]}
    else:
        u, values, vh = results
        parameters, inner = outputs(u=u, vh=vh), u.layout.shape[2]
        workspace += pitch(dtype, columns) * columns + pitch(dtype, rows) * teams
    parameters |= {"values": Output(values), "inner": inner}
    parameters |= {"not_converged_code": SVD_NOT_CONVERGED, "failure": FailureWord()}
    _launch(launcher, "linalg/svd.cu", a, parameters, lanes, teams, workspace)


def eigh(launcher: Launcher, a: Region, values: Region, vectors: Region | None = None) -> None:
    dtype, (batch, order, _) = a.layout.dtype, a.layout.shape
    pairs = power_of_two_above(ceil_div(order, 2))
    parameters = inputs(source=a)
    parameters |= {"order": order, "values": Output(values)}
    parameters["vectors"] = Output(vectors) if vectors else Null(dtype)
    parameters |= {"not_converged_code": EIGH_NOT_CONVERGED, "failure": FailureWord()}
    launcher.launch(
        "linalg/eigh.cu",
        {"Element": dtype, "PAIRS": pairs},
        parameters,
        blocks=batch,
        threads=max(pairs * pairs // 2, WARP),  # two blocks of 2 x 2 for each thread
        shared_bytes=2 * (2 * pairs) * (2 * pairs + 1) * dtype.itemsize,
    )


def _lanes_and_teams(rows: int, tasks: int) -> tuple[int, int]:
    """The lanes that share a column, and how many such teams a block has for `tasks` at a time."""
    lanes = min(max(power_of_two_above(rows) // ROWS_PER_LANE, FEWEST_LANES), WARP)
    threads = min(max(lanes * power_of_two_above(tasks), WARP), MAX_THREADS)
    return lanes, threads // lanes


def _launch(
    launcher: Launcher,
    file: str,
    a: Region,
    parameters: dict[str, Value],
    lanes: int,
    teams: int,
    workspace: int,
) -> None:
    """`workspace` counts the elements that the kernel takes from its `Workspace`."""
    dtype, (batch, rows, columns) = a.layout.dtype, a.layout.shape
    room = (launcher.target.shared_bytes - STATIC_SHARED_BYTES) // dtype.itemsize
    spills = workspace > room
    # Shared memory that can hold none of the matrices is of more use as cache.
    in_shared = 0 if spills and min(rows, columns) ** 2 > room else min(workspace, room)
    # THREADS is only a bound, so that near sizes share a kernel.
    config: Config = {"Element": dtype, "THREADS": MAX_THREADS, "LANES": lanes, "SPILLS": spills}
    spill = Output(launcher.scratch(dtype, (batch, workspace))) if spills else Null(dtype)
    parameters |= inputs(source=a) | {"rows": rows, "columns": columns}
    parameters |= {"spill": spill, "spill_per_block": workspace, "shared_elements": in_shared}
    shared_bytes = in_shared * dtype.itemsize
    launcher.launch(
        file, config, parameters, blocks=batch, threads=lanes * teams, shared_bytes=shared_bytes
    )
