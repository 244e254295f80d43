"""Records matrix operations, fuses them into CUDA kernels, and replays them as CUDA graphs."""

# fmt: off
# isort: off
from cuelist import blas
from cuelist._functions.arrange import broadcast_to, concat, stack, take
from cuelist._functions.control import Kernel, while_loop
from cuelist._functions.create import (
    arange, empty, empty_like, eye, full, full_like, ones, ones_like, rand, randint,
    randn, zeros, zeros_like,
)
from cuelist._functions.elementwise import (
    abs, acos, acosh, add, asin, asinh, atan, atan2, atanh, bitwise_and, bitwise_invert,
    bitwise_left_shift, bitwise_or, bitwise_right_shift, bitwise_xor, ceil, clip, copysign, cos,
    cosh, divide, equal, exp, expm1, floor, floor_divide, gelu, greater, greater_equal, hypot,
    isfinite, isinf, isnan, less, less_equal, log, log10, log1p, log2, logaddexp, logical_and,
    logical_not, logical_or, logical_xor, maximum, minimum, multiply, negative, nextafter,
    not_equal, positive, pow, reciprocal, relu, remainder, round, sigmoid, sign, signbit, silu, sin,
    sinh, sqrt, square, subtract, tan, tanh, trunc, where,
)
from cuelist._functions.layers import attention, layer_norm, rms_norm, softmax
from cuelist._array.matrix import Matrix, asarray
from cuelist._functions.products import linear, matmul, matmul_nt
from cuelist._functions.reduce import all, any, argmax, argmin, max, mean, min, sum
from cuelist._interop.sharing import from_dlpack
from cuelist.engine.dtypes import bfloat16, float16, float32, float64, int32, int64, uint8
from cuelist.engine.engine import Engine, current_engine
from cuelist.engine.errors import (
    ArgumentError, CompileError, DeviceError, DTypeError, Error, OutOfMemoryError, OutOfRangeError,
    ShapeError, StateError, WaitTimeout,
)
from cuelist.engine.sync.event import Event
from cuelist.engine.plan import Plan
from cuelist.engine.dtypes import boolean as bool

__version__ = "0.1.0"

__all__ = [
    "ArgumentError", "CompileError", "DTypeError", "DeviceError", "Engine", "Error", "Event",
    "Kernel", "Matrix", "OutOfMemoryError", "OutOfRangeError", "Plan", "ShapeError", "StateError",
    "WaitTimeout", "abs", "acos", "acosh", "add", "all", "any", "arange", "argmax", "argmin",
    "asarray", "asin", "asinh", "atan", "atan2", "atanh",
    "attention", "bfloat16", "bitwise_and",
    "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor",
    "blas", "bool", "broadcast_to", "ceil", "clip", "concat", "copysign", "cos", "cosh",
    "current_engine", "divide", "empty", "empty_like", "equal", "exp", "expm1", "eye", "float16",
    "float32", "float64", "floor", "floor_divide", "from_dlpack", "full", "full_like", "gelu",
    "greater", "greater_equal", "hypot", "int32", "int64", "isfinite", "isinf", "isnan",
    "layer_norm", "less", "less_equal", "linear", "log", "log10", "log1p", "log2", "logaddexp",
    "logical_and", "logical_not", "logical_or", "logical_xor", "matmul", "matmul_nt", "max",
    "maximum", "mean", "min", "minimum", "multiply", "negative", "nextafter", "not_equal", "ones",
    "ones_like", "positive", "pow", "rand", "randint", "randn", "reciprocal", "relu", "remainder",
    "rms_norm", "round", "sigmoid", "sign", "signbit", "silu", "sin", "sinh", "softmax", "sqrt",
    "square", "stack", "subtract", "sum", "take", "tan", "tanh", "trunc", "uint8", "where",
    "while_loop", "zeros", "zeros_like",
]
# fmt: on
