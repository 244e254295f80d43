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

# In a clone made without symbolic links, engine, ops and kernels_cu are small text files here.
# The folders that they stand for are one level up.
if _path.isfile(_path.join(__path__[0], "engine")):
    __path__.append(_path.dirname(__path__[0]))

from cuelist import blas, fft, linalg, random
from cuelist._array.matrix import Matrix, asarray
from cuelist._functions.arrange import diag, meshgrid, pad, repeat, roll, tile, tril, triu
from cuelist._functions.composites import (
    allclose, clip, conj, imag, isclose, nan_to_num, real, round,
)
from cuelist._functions.contractions import cross, dot, outer, tensordot, trace, vecdot
from cuelist._functions.control import Kernel, while_loop
from cuelist._functions.create import (
    array, empty, empty_like, eye, full, full_like, ones, ones_like, zeros, zeros_like,
)
from cuelist._functions.cumulative import cumprod, cumsum, cumulative_prod, cumulative_sum, diff
from cuelist._functions.data_types import astype, can_cast, finfo, iinfo, isdtype, result_type
from cuelist._functions.draws import rand, randint, randn
from cuelist._functions.einsum import einsum
from cuelist._functions.elementwise import (
    abs, absolute, acos, acosh, add, arccos, arccosh, arcsin, arcsinh, arctan, arctan2, arctanh,
    asin, asinh, atan, atan2, atanh, bitwise_and, bitwise_invert, bitwise_left_shift, bitwise_or,
    bitwise_right_shift, bitwise_xor, ceil, copysign, cos, cosh, divide, equal, erf, erfc, exp,
    expm1, floor, floor_divide, gelu, greater, greater_equal, hypot, isfinite, isinf, isnan, less,
    less_equal, log, log10, log1p, log2, logaddexp, logical_and, logical_not, logical_or,
    logical_xor, maximum, minimum, mod, multiply, negative, nextafter, not_equal, positive, pow,
    power, reciprocal, relu, remainder, rsqrt, sigmoid, sign, signbit, silu, sin, sinh, sqrt,
    square, subtract, tan, tanh, trunc, where,
)
from cuelist._functions.histograms import bincount, histogram
from cuelist._functions.joining import concat, concatenate, hstack, stack, vstack
from cuelist._functions.layers import (
    attention, layer_norm, log_softmax, logsumexp, rms_norm, softmax,
)
from cuelist._functions.products import linear, matmul, matmul_nt
from cuelist._functions.ranges import arange, linspace
from cuelist._functions.reduce import (
    all, any, argmax, argmin, count_nonzero, max, mean, min, prod, sum,
)
from cuelist._functions.select import (
    add_at, flatnonzero, nonzero, searchsorted, take, take_along_axis,
)
from cuelist._functions.sets import (
    isin, unique, unique_all, unique_counts, unique_inverse, unique_values,
)
from cuelist._functions.sorting import argsort, sort, topk
from cuelist._functions.statistics import cov, median, quantile, std, var
from cuelist._functions.views import (
    broadcast_arrays, broadcast_shapes, broadcast_to, diagonal, expand_dims, flip, matrix_transpose,
    moveaxis, permute_dims, ravel, reshape, split, squeeze, swapaxes, transpose, unstack,
)
from cuelist._jit.compiled import jit
from cuelist._interop.sharing import from_dlpack
from cuelist.engine.dtypes import (
    bfloat16, float16, float32, float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64,
)
from cuelist.engine.engine import Engine, current_engine
from cuelist.engine.errors import (
    ArgumentError, CompileError, DeviceError, DTypeError, Error, LinAlgError, OutOfMemoryError,
    OutOfRangeError, ShapeError, StateError, WaitTimeout,
)
from cuelist.engine.plan import Plan
from cuelist.engine.sync.event import Event
from cuelist._functions.data_types import NamespaceInfo as _NamespaceInfo
from cuelist._array.matrix import complete_matrix as _complete_matrix
from cuelist.engine.dtypes import boolean as bool
from cuelist.engine.dtypes import complex64, complex128
from cuelist import _new_complex, _new_arrays, _new_numerics
from cuelist._new_complex import *  # noqa: F403
from cuelist._new_arrays import *  # noqa: F403
from cuelist._new_numerics import *  # noqa: F403

__version__ = "0.1.0"
__array_api_version__ = "2025.12"
__array_namespace_info__ = _NamespaceInfo

Array = Matrix
newaxis = None


def _load_submodule(name: str) -> _ModuleType:
    """Does what `import cuelist.<name>` does, for a module that is built on top of this one."""
    return _import_module(f"{__name__}.{name}")


_complete_matrix(globals(), load_array_api=lambda: _load_submodule("array_api"))

if not _TYPE_CHECKING:  # a type checker would otherwise accept every misspelt name
    def __getattr__(name: str) -> object:
        """Imports these submodules at their first use, since two of them need an extra."""
        if name in ("array_api", "dask", "torch"):
            return _load_submodule(name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

__all__ = [
    "ArgumentError", "Array", "CompileError", "DTypeError", "DeviceError", "Engine", "Error",
    "Event", "Kernel", "LinAlgError", "Matrix", "OutOfMemoryError", "OutOfRangeError", "Plan",
    "ShapeError", "StateError", "WaitTimeout", "abs", "absolute", "acos", "acosh", "add", "add_at",
    "all", "allclose", "any", "arange", "arccos", "arccosh", "arcsin", "arcsinh", "arctan",
    "arctan2", "arctanh", "argmax", "argmin", "argsort", "array", "asarray", "asin", "asinh",
    "astype", "atan", "atan2", "atanh", "attention", "bfloat16", "bincount", "bitwise_and",
    "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor",
    "blas", "complex64", "complex128", "fft", "jit", "random",
    "bool", "broadcast_arrays", "broadcast_shapes", "broadcast_to", "can_cast", "ceil",
    "clip", "concat", "concatenate", "conj", "copysign", "cos", "cosh", "count_nonzero", "cov",
    "cross", "cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "current_engine", "diag",
    "diagonal", "diff", "divide", "dot", "e", "einsum", "empty", "empty_like", "equal", "erf",
    "erfc", "exp", "expand_dims", "expm1", "eye", "finfo", "flatnonzero", "flip", "float16",
    "float32", "float64", "floor", "floor_divide", "from_dlpack", "full", "full_like", "gelu",
    "greater", "greater_equal", "histogram", "hstack", "hypot", "iinfo", "imag", "inf", "int16",
    "int32", "int64", "int8", "isclose", "isdtype", "isfinite", "isin", "isinf", "isnan",
    "layer_norm", "less", "less_equal", "linalg", "linear", "linspace", "log", "log10", "log1p",
    "log2", "log_softmax", "logaddexp", "logical_and", "logical_not", "logical_or", "logical_xor",
    "logsumexp", "matmul", "matmul_nt", "matrix_transpose", "max", "maximum", "mean", "median",
    "meshgrid", "min", "minimum", "mod", "moveaxis", "multiply", "nan", "nan_to_num", "negative",
    "newaxis", "nextafter", "nonzero", "not_equal", "ones", "ones_like", "outer", "pad",
    "permute_dims", "pi", "positive", "pow", "power", "prod", "quantile", "rand", "randint",
    "randn", "ravel", "real", "reciprocal", "relu", "remainder", "repeat", "reshape", "result_type",
    "rms_norm", "roll", "round", "rsqrt", "searchsorted", "sigmoid", "sign", "signbit", "silu",
    "sin", "sinh", "softmax", "sort", "split", "sqrt", "square", "squeeze", "stack", "std",
    "subtract", "sum", "swapaxes", "take", "take_along_axis", "tan", "tanh", "tensordot", "tile",
    "topk", "trace", "transpose", "tril", "triu", "trunc", "uint16", "uint32", "uint64", "uint8",
    "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values", "unstack", "var",
    "vecdot", "vstack", "where", "while_loop", "zeros", "zeros_like",
]
__all__ += _new_complex.__all__ + _new_arrays.__all__ + _new_numerics.__all__
# fmt: on
