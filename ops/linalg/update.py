"""The step that does nearly all the work of a large factorisation: C - A times B transposed."""

from cuelist.engine import dtypes
from cuelist.engine.ir.affine import Access, Affine, address_of
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.nest import BoundNest, Load, Nest, Produced, Store, Term
from cuelist.engine.ir.operation import Command, Region
from cuelist.engine.layout import ceil_div
from cuelist.ops.codegen.plain_launch import Launcher
from cuelist.ops.elementwise.operation import Apply
from cuelist.ops.gemm.operation import Product
from cuelist.ops.linalg.blocks import (
    COLUMNS,
    ROWS,
    columns_of,
    inputs,
    outputs,
    reversed_along,
    transposed,
)
from cuelist.ops.linalg.tiles import launch_on_tiles, tile_size

# A smaller or shallower update stays on one plain kernel. The general product would be no quicker
# there, and each of its many kernels takes about a second to compile.
MIN_MULTIPLY_ADDS, MIN_DEPTH = 1 << 28, 128


def subtract_product(
    launcher: Launcher, result: Region, source: Region, a: Region, b: Region
) -> None:
    """`result = source - a @ b.mT`. `result` may be `source` itself."""
    (batch, rows, columns), depth = result.layout.shape, a.layout.shape[COLUMNS]
    if depth >= MIN_DEPTH and batch * rows * columns * depth >= MIN_MULTIPLY_ADDS:
        _with_general_product(launcher, *_with_rising_strides(result, source, a, b))
        return
    dtype = result.layout.dtype
    tile = tile_size(launcher.target, dtype, min(rows, columns))
    parameters = inputs(source=source, a=a, b=b) | outputs(result=result)
    parameters |= {"rows": rows, "columns": columns, "depth": depth}
    blocks = batch * ceil_div(rows, tile) * ceil_div(columns, tile)
    launch_on_tiles(launcher, "linalg/subtract_product.cu", dtype, tile, parameters, blocks=blocks)


def copy(launcher: Launcher, result: Region, source: Region) -> None:
    nothing = columns_of(source, 0, 0)
    subtract_product(launcher, result, source, nothing, nothing)


def _with_rising_strides(
    result: Region, source: Region, a: Region, b: Region
) -> tuple[Region, Region, Region, Region]:
    """The same update with a row-major result and no reversed axis, as the quick routes need."""
    if a.layout.strides[COLUMNS] < 0:
        a, b = reversed_along(a, COLUMNS), reversed_along(b, COLUMNS)
    if abs(result.layout.strides[ROWS]) < abs(result.layout.strides[COLUMNS]):
        result, source, a, b = transposed(result), transposed(source), b, a
    if result.layout.strides[ROWS] < 0:
        result, source, a = (reversed_along(x, ROWS) for x in (result, source, a))
    if result.layout.strides[COLUMNS] < 0:
        result, source = reversed_along(result, COLUMNS), reversed_along(source, COLUMNS)
        b = reversed_along(b, ROWS)
    return result, source, a, b


def _with_general_product(
    launcher: Launcher, result: Region, source: Region, a: Region, b: Region
) -> None:
    """Lowers a product at full precision, whose epilogue is the subtraction."""
    dtype, shape = result.layout.dtype, result.layout.shape
    assert dtype in (dtypes.float32, dtypes.float64)
    slots = tuple(dict.fromkeys([source.slot, result.slot]))
    axes = [Affine.along(axis) for axis in range(len(shape))]
    loaded, stored = (
        Access(slots.index(slot), dtype, address_of(layout, axes))
        for slot, layout in (source, result)
    )
    subtract = Apply("subtract", (dtype, dtype), (False, False), dtype)
    nodes = Produced(dtype), Load(loaded), Term(subtract, dtype, (1, 0))
    epilogue = BoundNest(Nest(shape, nodes, (Store(stored, (2,)),)), slots, ())
    product = Product("fp32")
    command = Command(product, (a, b), (result,), 0, launcher.group.lead.position)
    product.lower_to_cuda(Group(command, epilogue, ("subtract",)), launcher.lowering)
