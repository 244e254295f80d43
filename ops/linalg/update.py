"""The step that does nearly all the work of a large factorisation: C - A times B transposed."""

from cuelist.engine import dtypes
from cuelist.engine.ir.affine import Access, Affine, address_of
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.nest import BoundNest, Load, Nest, Produced, Store, Term
from cuelist.engine.ir.operation import Command, Region
from cuelist.engine.layout import Layout, ceil_div
from cuelist.ops.codegen.kernel_source import Config
from cuelist.ops.codegen.parameters import Output
from cuelist.ops.codegen.plain_launch import THREADS, Launcher
from cuelist.ops.complex_parts import has_adjacent_elements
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
    launcher: Launcher,
    result: Region,
    source: Region,
    a: Region,
    b: Region,
    *,
    conjugates: bool = False,
) -> None:
    """`result = source - a @ b.mT`. `result` may be `source` itself.

    If it `conjugates`, it takes the conjugate of `b`, and `result` must be row-major.
    """
    assert not conjugates or result.layout.strides[COLUMNS] == 1
    (batch, rows, columns), depth = result.layout.shape, a.layout.shape[COLUMNS]
    dtype = result.layout.dtype
    parts = 2 if dtype.kind == "c" else 1  # the limits count real numbers
    multiply_adds = parts**2 * batch * rows * columns * depth
    if parts * depth >= MIN_DEPTH and multiply_adds >= MIN_MULTIPLY_ADDS:
        regions = _with_rising_strides(result, source, a, b)
        if dtype.kind == "c":
            regions = _as_real_update(launcher, *regions, conjugates=conjugates)
        _with_general_product(launcher, *regions)
        return
    tile = tile_size(launcher.target, dtype, min(rows, columns))
    parameters = inputs(source=source, a=a, b=b) | outputs(result=result)
    parameters |= {"rows": rows, "columns": columns, "depth": depth}
    blocks = batch * ceil_div(rows, tile) * ceil_div(columns, tile)
    launch_on_tiles(
        launcher,
        "linalg/subtract_product.cu",
        dtype,
        tile,
        parameters,
        blocks=blocks,
        conjugates=conjugates,
    )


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


def _as_real_update(
    launcher: Launcher, result: Region, source: Region, a: Region, b: Region, *, conjugates: bool
) -> tuple[Region, Region, Region, Region]:
    """Return a real update that has the effect of a complex one, after preparing its operands.

    As in ops/gemm/complex_product.py, `b` is expanded to blocks of 2 x 2, and the other matrices
    are only viewed as real ones with twice the columns. One that has no such view is copied first.
    """
    dtype, (batch, rows, depth) = b.layout.dtype, b.layout.shape
    if not has_adjacent_elements(source.layout):
        copy(launcher, result, source)
        source = result
    if not has_adjacent_elements(a.layout):
        row_major = launcher.scratch(dtype, a.layout.shape)
        copy(launcher, row_major, a)
        a = row_major
    expanded, size = launcher.scratch(dtype, (batch, 2 * rows, depth)), b.layout.size
    config: Config = {"Element": dtype, "CONJUGATES": conjugates}
    parameters = inputs(source=b)
    parameters |= {"result": Output(expanded), "size": size, "rows": rows, "columns": depth}
    launcher.launch("linalg/real_blocks.cu", config, parameters, blocks=ceil_div(size, THREADS))
    return _real_pairs(result), _real_pairs(source), _real_pairs(a), _real_pairs(expanded)


def _real_pairs(matrix: Region) -> Region:
    """View complex [batch, rows, columns] as real [batch, rows, 2 * columns]."""
    assert has_adjacent_elements(matrix.layout)
    dtype, (batch, rows, columns), (batch_stride, row_stride, _), offset = matrix.layout
    shape, strides = (batch, rows, 2 * columns), (2 * batch_stride, 2 * row_stride, 1)
    return Region(matrix.slot, Layout(dtypes.real_type(dtype), shape, strides, offset))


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
