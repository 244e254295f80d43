"""The step of an element-wise operation, from the layouts of its operands.

Steps are cached by their layouts. The operation rests only on types and is cached apart, so a new
shape or offset does not repeat the promotion.
"""

from functools import cache, lru_cache

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import DTypeError
from cuelist.engine.ir.operation import Step, make_step
from cuelist.engine.layout import Layout, Shape, contiguous, new_layout
from cuelist.ops.checks import check_broadcast, common_shape
from cuelist.ops.elementwise.operation import Apply
from cuelist.ops.elementwise.table import FUNCTIONS, TAKES_COMPLEX, Takes
from cuelist.ops.promotion import (
    DEFAULT_TYPES,
    as_float,
    check_convertible,
    check_real,
    check_storable,
    result_type,
)

_copy_to = cache(Apply.copy_to)


def fit(layout: Layout, shape: Shape) -> Layout:
    """Broadcasts as an assignment does, which also drops leading axes of size 1."""
    if layout.shape == shape:
        return layout
    extra = len(layout.shape) - len(shape)
    if extra > 0 and layout.shape[:extra] == (1,) * extra:
        layout = layout.select_axes(range(extra, len(layout.shape)))
    check_broadcast(layout.shape, shape)
    return layout.broadcast(shape)


@lru_cache(maxsize=4096)
def copy_step(source: Layout | None, target: Layout) -> Step:
    """With no source, it fills `target` with a number."""
    operation = _copy_to(target.dtype, source is None)
    if source is None:
        return make_step(operation, (), (target,), len(operation.scalar_types))
    check_convertible(source.dtype, target.dtype)
    return make_step(operation, (fit(source, target.shape),), (target,))


@lru_cache(maxsize=4096)
def convert_step(source: Layout, dtype: DType | None) -> Step:
    result = contiguous(source.dtype if dtype is None else dtype, source.shape)
    check_convertible(source.dtype, result.dtype)
    return make_step(_copy_to(result.dtype, False), (source,), (result,))


@lru_cache(maxsize=8192)
def element_step(dtype: DType, offset: int) -> Step:
    """Copies the element that lies so many bytes into a buffer."""
    source, result = new_layout((dtype, (), (), offset)), new_layout((dtype, (), (), 0))
    return make_step(_copy_to(dtype, False), (source,), (result,))


@lru_cache(maxsize=4096)
def apply_step(
    name: str,
    kinds: tuple[Layout | type, ...],
    out: Layout | None,
    default_float: DType = dtypes.float32,
) -> Step:
    """`kinds` has the layout of each matrix among the operands, and the type of each number."""
    reads: tuple[Layout, ...] = ()
    types: tuple[DType | type, ...] = ()
    needs_broadcast = False
    for kind in kinds:
        if isinstance(kind, Layout):
            reads += (kind,)
            types += (kind.dtype,)
            needs_broadcast |= kind.shape != reads[0].shape
        else:
            types += (kind,)
    shape = common_shape(*[x.shape for x in reads]) if needs_broadcast else reads[0].shape
    if out is not None and dtypes.real_type(out.dtype) == dtypes.float64:
        default_float = dtypes.float64  # the caller has asked for those digits
    operation = _operation(name, types, default_float)
    if out is None:
        out = contiguous(operation.result, shape)
    elif out.shape != shape or out.dtype is not operation.result:
        check_broadcast(shape, out.shape)
        check_storable(operation.result, out.dtype)
        needs_broadcast = True
    if needs_broadcast:
        reads = tuple([layout.broadcast(out.shape) for layout in reads])
    return make_step(
        operation, reads, (out,), 0 if len(kinds) == len(reads) else len(operation.scalar_types)
    )


@lru_cache(maxsize=4096)
def _operation(name: str, types: tuple[DType | type, ...], default_float: DType) -> Apply:
    values = types[1:] if name == "where" else types
    # A NumPy integer counts as a matrix of its type.
    typed = [None if kind in DEFAULT_TYPES else dtypes.resolve(kind) for kind in values]
    numbers = [kind for kind in values if isinstance(kind, type) and kind in DEFAULT_TYPES]
    dtype = _operand_type(name, [x for x in typed if x is not None], numbers, default_float)
    # Integers go straight to the type of the arithmetic, since 16-bit floats would round them.
    wide = dtypes.arithmetic_type(dtype) if FUNCTIONS[name].widens else dtype
    converted = tuple([wide if x is not None and x in dtypes.INTEGERS else dtype for x in typed])
    return Apply(
        name,
        (dtypes.boolean,) * (len(types) - len(values)) + converted,
        tuple([isinstance(kind, type) for kind in types]),
        _result_type(name, dtype),
    )


def _result_type(name: str, operands: DType) -> DType:
    if FUNCTIONS[name].gives_bool:
        return dtypes.boolean
    if name == "complex":
        return dtypes.complex_type(operands)
    return dtypes.real_type(operands) if name == "abs" else operands


def _operand_type(
    name: str, matrices: list[DType], numbers: list[type], default_float: DType
) -> DType:
    dtype = result_type(matrices, numbers, default_float)
    takes, is_bool = FUNCTIONS[name].takes, dtype == dtypes.boolean
    if name not in TAKES_COMPLEX:
        check_real(name, dtype)
    if (
        (takes is Takes.NUMBERS and is_bool)
        or (takes is Takes.INTEGERS and dtype in dtypes.FLOATS)
        or (takes is Takes.COMPLEX and dtype not in dtypes.COMPLEXES)
    ):
        raise DTypeError(f"{name} does not take {dtype.name}. Convert it with .astype().")
    if takes is Takes.AS_FLOAT:
        return as_float(dtype, default_float)
    if takes is Takes.AS_BOOL:
        return dtypes.boolean
    if FUNCTIONS[name].gives_bool and dtype in dtypes.INEXACT and _would_round(matrices, numbers):
        return dtypes.widest_type(dtype)
    is_counted = takes is Takes.AS_NUMBER or name.endswith("shift")
    return dtypes.int8 if is_bool and is_counted else dtype


def _would_round(matrices: list[DType], numbers: list[type]) -> bool:
    """Whether a comparison in a narrow float could round integers, or a number towards them."""
    exact = [dtype for dtype in matrices if dtype not in dtypes.INEXACT]
    has_fractions = float in numbers or complex in numbers
    return bool(exact if has_fractions else [dtype for dtype in exact if dtype.itemsize > 1])
