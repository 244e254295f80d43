"""Records matrix operations, fuses them into CUDA kernels, and replays them as CUDA graphs.

The functions follow NumPy's. Without a GPU, the same program runs on the CPU. Start with
``asarray`` to make a matrix, ``jit`` to compile a function, and ``Engine`` to choose a device or
to capture a plan.

Examples
--------
>>> import cuelist as cl
>>> x = cl.asarray([[1.0, 2.0], [3.0, 4.0]])
>>> cl.sum(x * 2, axis=1).tolist()
[6.0, 14.0]
"""

# fmt: off
# isort: off
from importlib import import_module as _import_module
from math import e, inf, nan, pi
from os import path as _path
from types import ModuleType as _ModuleType
from typing import TYPE_CHECKING as _TYPE_CHECKING

import numpy as _numpy
# These work on matrices and their types just as they are.
from numpy import (
    array2string, complexfloating, dtype, euler_gamma, floating, generic, get_printoptions, inexact,
    integer, ndenumerate, ndindex, number, printoptions, savetxt, set_printoptions, signedinteger,
    unsignedinteger,
)

# In a clone made without symbolic links, engine, ops and kernels_cu are small text files here.
# The folders that they stand for are one level up.
if _path.isfile(_path.join(__path__[0], "engine")):
    __path__.append(_path.dirname(__path__[0]))

from cuelist import blas, fft, lib, linalg, random
from cuelist._array.matrix import Matrix, asarray, complete_matrix as _complete_matrix
from cuelist._array.missing_names import missing_name as _missing_name
from cuelist._functions.arrange import diag, meshgrid, pad, repeat, roll, tile, tril, triu
from cuelist._functions.assembling import append, block, column_stack, delete, dstack, insert
from cuelist._functions.binning import digitize, histogram2d
from cuelist._functions.complex_numbers import angle, iscomplex, isreal, real_if_close
from cuelist._functions.composites import (
    allclose, around, clip, conj, conjugate, divmod, imag, isclose, isneginf, isposinf, modf,
    nan_to_num, real, round, sinc,
)
from cuelist._functions.conditions import choose, compress, extract, piecewise, select
from cuelist._functions.contractions import cross, dot, outer, tensordot, trace, vecdot
from cuelist._functions.control import Kernel, while_loop
from cuelist._functions.convolution import convolve, correlate
from cuelist._functions.coordinates import (
    argwhere, diag_indices, ravel_multi_index, tril_indices, tril_indices_from, triu_indices,
    triu_indices_from, unravel_index,
)
from cuelist._functions.copying import (
    asanyarray, ascontiguousarray, copy, copyto, fill_diagonal, put, put_along_axis, putmask,
)
from cuelist._functions.create import (
    array, empty, empty_like, eye, full, full_like, ones, ones_like, zeros, zeros_like,
)
from cuelist._functions.cumulative import cumprod, cumsum, cumulative_prod, cumulative_sum, diff
from cuelist._functions.data_types import (
    NamespaceInfo as _NamespaceInfo, astype, can_cast, finfo, iinfo, isdtype, result_type,
)
from cuelist._functions.draws import rand, randint, randn
from cuelist._functions.einsum import einsum
from cuelist._functions.element_types import (
    bfloat16, bool_, byte, cdouble, complex128, complex64, csingle, double, float16, float32,
    float64, half, int16, int32, int64, int8, int_, intc, intp, longlong, short, single, ubyte,
    uint, uint16, uint32, uint64, uint8, uintc, uintp, ulonglong, ushort,
)
from cuelist._functions.elementwise import (
    abs, absolute, acos, acosh, add, arccos, arccosh, arcsin, arcsinh, arctan, arctan2, arctanh,
    asin, asinh, atan, atan2, atanh, bitwise_and, bitwise_invert, bitwise_left_shift, bitwise_not,
    bitwise_or, bitwise_right_shift, bitwise_xor, cbrt, ceil, copysign, cos, cosh, deg2rad, degrees,
    divide, equal, erf, erfc, exp, exp2, expm1, fabs, fix, floor, floor_divide, fmax, fmin, fmod,
    gelu, greater, greater_equal, heaviside, hypot, invert, isfinite, isinf, isnan, left_shift,
    less, less_equal, log, log10, log1p, log2, logaddexp, logical_and, logical_not, logical_or,
    logical_xor, maximum, minimum, mod, multiply, negative, nextafter, not_equal, positive, pow,
    power, rad2deg, radians, reciprocal, relu, remainder, right_shift, rint, rsqrt, sigmoid, sign,
    signbit, silu, sin, sinh, sqrt, square, subtract, tan, tanh, true_divide, trunc, where,
)
from cuelist._functions.files import genfromtxt, load, loadtxt, save, savez, savez_compressed
from cuelist._functions.float_errors import errstate, seterr
from cuelist._functions.geometric_ranges import geomspace, logspace
from cuelist._functions.grids import c_, fromfunction, index_exp, indices, ix_, mgrid, ogrid, r_, s_
from cuelist._functions.histograms import bincount, histogram
from cuelist._functions.joining import concat, concatenate, hstack, stack, vstack
from cuelist._functions.layers import (
    attention, layer_norm, log_softmax, logsumexp, rms_norm, softmax,
)
from cuelist._functions.nan_reductions import (
    nanargmax, nanargmin, nancumprod, nancumsum, nanmax, nanmean, nanmin, nanprod, nanstd, nansum,
    nanvar,
)
from cuelist._functions.ordering import argpartition, lexsort, partition
from cuelist._functions.polynomials import polyder, polyfit, polyint, polyval
from cuelist._functions.products import linear, matmul, matmul_nt
from cuelist._functions.python_loops import apply_along_axis, fromiter, vectorize
from cuelist._functions.quantiles import (
    median, nanmedian, nanpercentile, nanquantile, percentile, quantile,
)
from cuelist._functions.queries import (
    iscomplexobj, isrealobj, isscalar, issubdtype, ndim, promote_types, shape, size,
)
from cuelist._functions.ranges import arange, linspace
from cuelist._functions.reduce import (
    all, any, argmax, argmin, count_nonzero, max, mean, min, prod, sum,
)
from cuelist._functions.sampled_functions import gradient, interp, trapezoid, unwrap
from cuelist._functions.select import (
    add_at, flatnonzero, nonzero, searchsorted, take, take_along_axis,
)
from cuelist._functions.set_operations import intersect1d, setdiff1d, setxor1d, union1d
from cuelist._functions.sets import (
    isin, unique, unique_all, unique_counts, unique_inverse, unique_values,
)
from cuelist._functions.sorting import argsort, sort, topk
from cuelist._functions.special_matrices import (
    bartlett, blackman, diagflat, hamming, hanning, identity, tri, vander,
)
from cuelist._functions.statistics import cov, std, var
from cuelist._functions.summaries import array_equal, average, corrcoef, ptp
from cuelist._functions.tensor_products import inner, kron, vdot
from cuelist._functions.ufunc_methods import add_methods as _add_ufunc_methods
from cuelist._functions.view_shorthands import (
    array_split, atleast_1d, atleast_2d, atleast_3d, dsplit, fliplr, flipud, hsplit, rollaxis,
    rot90, vsplit,
)
from cuelist._functions.views import (
    broadcast_arrays, broadcast_shapes, broadcast_to, diagonal, expand_dims, flip, matrix_transpose,
    moveaxis, permute_dims, ravel, reshape, split, squeeze, swapaxes, transpose, unstack,
)
from cuelist._interop.sharing import from_dlpack
from cuelist._jit.compiled import jit
from cuelist._transforms.control_flow import cond, scan
from cuelist._transforms.gradients import grad, value_and_grad, vjp
from cuelist._transforms.mapping import vmap
from cuelist._transforms.steering import checkpoint, custom_vjp, stop_gradient
from cuelist.engine.engine import Engine, current_engine
from cuelist.engine.errors import (
    ArgumentError, CompileError, DTypeError, DeviceError, Error, LinAlgError, OutOfMemoryError,
    OutOfRangeError, ShapeError, StateError, WaitTimeout,
)
from cuelist.engine.plan import Plan
from cuelist.engine.sync.event import Event

__version__ = "0.2.0"
__array_api_version__ = "2025.12"
__array_namespace_info__ = _NamespaceInfo

Array = ndarray = Matrix
bool = bool_
amax, amin = max, min
newaxis = None


def _load_submodule(name: str) -> _ModuleType:
    """Does what `import cuelist.<name>` does, for a module that is built on top of this one."""
    return _import_module(f"{__name__}.{name}")


_add_ufunc_methods()
_complete_matrix(globals(), load_array_api=lambda: _load_submodule("array_api"))

if not _TYPE_CHECKING:  # a type checker would otherwise accept every misspelt name
    def __getattr__(name: str) -> object:
        """Imports submodules at their first use, since they are slow to import or need an extra."""
        if name in ("exceptions", "testing"):
            return getattr(_numpy, name)
        if name in ("array_api", "dask", "torch"):
            return _load_submodule(name)
        raise _missing_name(__name__, name, _numpy)

__all__ = [
    "ArgumentError", "Array", "CompileError", "DTypeError", "DeviceError", "Engine", "Error",
    "Event", "Kernel", "LinAlgError", "Matrix", "OutOfMemoryError", "OutOfRangeError", "Plan",
    "ShapeError", "StateError", "WaitTimeout", "abs", "absolute", "acos", "acosh", "add", "add_at",
    "all", "allclose", "amax", "amin", "angle", "any", "append", "apply_along_axis", "arange",
    "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "argmax", "argmin",
    "argpartition", "argsort", "argwhere", "around", "array", "array2string", "array_equal",
    "array_split", "asanyarray", "asarray", "ascontiguousarray", "asin", "asinh", "astype", "atan",
    "atan2", "atanh", "atleast_1d", "atleast_2d", "atleast_3d", "attention", "average", "bartlett",
    "bfloat16", "bincount", "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_not",
    "bitwise_or", "bitwise_right_shift", "bitwise_xor", "blackman", "blas", "block", "bool",
    "bool_", "broadcast_arrays", "broadcast_shapes", "broadcast_to", "byte", "c_", "can_cast",
    "cbrt", "cdouble", "ceil", "checkpoint", "choose", "clip", "column_stack", "complex128",
    "complex64", "complexfloating", "compress", "concat", "concatenate", "cond", "conj",
    "conjugate", "convolve", "copy", "copysign", "copyto", "corrcoef", "correlate", "cos", "cosh",
    "count_nonzero", "cov", "cross", "csingle", "cumprod", "cumsum", "cumulative_prod",
    "cumulative_sum", "current_engine", "custom_vjp", "deg2rad", "degrees", "delete", "diag",
    "diag_indices", "diagflat", "diagonal", "diff", "digitize", "divide", "divmod", "dot", "double",
    "dsplit", "dstack", "dtype", "e", "einsum", "empty", "empty_like", "equal", "erf", "erfc",
    "errstate", "euler_gamma", "exp", "exp2", "expand_dims", "expm1", "extract", "eye", "fabs",
    "fft", "fill_diagonal", "finfo", "fix", "flatnonzero", "flip", "fliplr", "flipud", "float16",
    "float32", "float64", "floating", "floor", "floor_divide", "fmax", "fmin", "fmod",
    "from_dlpack", "fromfunction", "fromiter", "full", "full_like", "gelu", "generic", "genfromtxt",
    "geomspace", "get_printoptions", "grad", "gradient", "greater", "greater_equal", "half",
    "hamming", "hanning", "heaviside", "histogram", "histogram2d", "hsplit", "hstack", "hypot",
    "identity", "iinfo", "imag", "index_exp", "indices", "inexact", "inf", "inner", "insert",
    "int16", "int32", "int64", "int8", "int_", "intc", "integer", "interp", "intersect1d", "intp",
    "invert", "isclose", "iscomplex", "iscomplexobj", "isdtype", "isfinite", "isin", "isinf",
    "isnan", "isneginf", "isposinf", "isreal", "isrealobj", "isscalar", "issubdtype", "ix_", "jit",
    "kron", "layer_norm", "left_shift", "less", "less_equal", "lexsort", "lib", "linalg", "linear",
    "linspace", "load", "loadtxt", "log", "log10", "log1p", "log2", "log_softmax", "logaddexp",
    "logical_and", "logical_not", "logical_or", "logical_xor", "logspace", "logsumexp", "longlong",
    "matmul", "matmul_nt", "matrix_transpose", "max", "maximum", "mean", "median", "meshgrid",
    "mgrid", "min", "minimum", "mod", "modf", "moveaxis", "multiply", "nan", "nan_to_num",
    "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmedian", "nanmin",
    "nanpercentile", "nanprod", "nanquantile", "nanstd", "nansum", "nanvar", "ndarray",
    "ndenumerate", "ndim", "ndindex", "negative", "newaxis", "nextafter", "nonzero", "not_equal",
    "number", "ogrid", "ones", "ones_like", "outer", "pad", "partition", "percentile",
    "permute_dims", "pi", "piecewise", "polyder", "polyfit", "polyint", "polyval", "positive",
    "pow", "power", "printoptions", "prod", "promote_types", "ptp", "put", "put_along_axis",
    "putmask", "quantile", "r_", "rad2deg", "radians", "rand", "randint", "randn", "random",
    "ravel", "ravel_multi_index", "real", "real_if_close", "reciprocal", "relu", "remainder",
    "repeat", "reshape", "result_type", "right_shift", "rint", "rms_norm", "roll", "rollaxis",
    "rot90", "round", "rsqrt", "s_", "save", "savetxt", "savez", "savez_compressed", "scan",
    "searchsorted", "select", "set_printoptions", "setdiff1d", "seterr", "setxor1d", "shape",
    "short", "sigmoid", "sign", "signbit", "signedinteger", "silu", "sin", "sinc", "single", "sinh",
    "size", "softmax", "sort", "split", "sqrt", "square", "squeeze", "stack", "std",
    "stop_gradient", "subtract", "sum", "swapaxes", "take", "take_along_axis", "tan", "tanh",
    "tensordot", "tile", "topk", "trace", "transpose", "trapezoid", "tri", "tril", "tril_indices",
    "tril_indices_from", "triu", "triu_indices", "triu_indices_from", "true_divide", "trunc",
    "ubyte", "uint", "uint16", "uint32", "uint64", "uint8", "uintc", "uintp", "ulonglong",
    "union1d", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values",
    "unravel_index", "unsignedinteger", "unstack", "unwrap", "ushort", "value_and_grad", "vander",
    "var", "vdot", "vecdot", "vectorize", "vjp", "vmap", "vsplit", "vstack", "where", "while_loop",
    "zeros", "zeros_like",
]
# fmt: on
