"""The part of cuelist that random programs use, done at once and in order by NumPy.

Arithmetic is in float64. Whatever a device might round, or cuelist would refuse, is rejected.
"""

from functools import partial
from types import SimpleNamespace

import numpy as np

LARGEST_VALUE = 2048  # float16 holds every integer up to here
LARGEST_TOTAL = 2**20  # partial sums below this are exact in float32, in any order
KINDS = {"b": 0, "u": 1, "i": 1, "f": 2, "V": 2}  # NumPy gives bfloat16 the kind V
TESTS = (np.less, np.greater, np.equal)
NUMBER_TYPES = {int: np.dtype("int64"), float: np.dtype("float32")}


class Rejected(Exception):
    """The generator must try something else."""


def require(condition):
    if not condition:
        raise Rejected


class Array(np.ndarray):
    """Follows cuelist's promotion, and keeps 0-d results as arrays."""

    def __array_ufunc__(self, function, method, *operands, out=None):
        if function is np.matmul:
            result = matmul(*operands)
        else:
            dtype = promote(*operands)
            require(dtype != "bool" or function in (np.maximum, np.minimum, *TESTS))
            values = function(*(wide(convert(x, dtype)) for x in operands))
            result = convert(values, "bool" if function in TESTS else dtype)
        if out is None:
            return result
        require(KINDS[result.dtype.kind] <= KINDS[out[0].dtype.kind])
        require((result.dtype.kind, out[0].dtype.kind) != ("i", "u"))
        out[0][...] = result
        return out[0]

    def __getitem__(self, index):
        if isinstance(index, Array):
            return take(self, index, 0)
        return np.asarray(np.asarray(self)[plain(index)]).view(Array)

    def __setitem__(self, index, value):
        np.asarray(self)[plain(index)] = np.asarray(convert(value, self.dtype))

    def astype(self, dtype):
        return convert(self, dtype)


def plain(index):
    items = index if isinstance(index, tuple) else (index,)
    return tuple([np.array(item) if isinstance(item, Array) else item for item in items])


def wide(x):
    return np.asarray(x).astype(np.float64)


def convert(x, dtype):
    """A row-major copy with the same values, or with their truth."""
    values = wide(x)
    low, high = (0, 255) if dtype == "uint8" else (-LARGEST_VALUE, LARGEST_VALUE)
    require(low <= values.min(initial=0) and values.max(initial=0) <= high)
    result = values.astype(dtype, order="C")
    require(dtype != "bfloat16" or np.array_equal(wide(result), values))
    return result.view(Array)


def promote(*operands):
    types = {x.dtype for x in operands if isinstance(x, Array)}
    if {"float16", "bfloat16"} <= {dtype.name for dtype in types}:
        types.add(np.dtype("float32"))
    widest = max(types, key=lambda dtype: (KINDS[dtype.kind], dtype.itemsize))
    numbers = [NUMBER_TYPES[type(x)] for x in operands if not isinstance(x, Array)]
    return max([widest, *numbers], key=lambda dtype: KINDS[dtype.kind])


def matmul(a, b, out=None):
    require(np.all(np.abs(wide(a)) @ np.abs(wide(b)) <= LARGEST_TOTAL))
    result = convert(wide(a) @ wide(b), a.dtype)
    if out is not None:
        require(out.dtype == a.dtype)
        out[...] = result
    return result


def linear(x, weight, bias, activation):
    result = matmul(x, weight.T) + bias
    return np.maximum(result, 0) if activation else result


def reduce(kind, x, axis=None, keepdims=False):
    require(np.abs(wide(x)).sum() <= LARGEST_TOTAL and x.size)
    require(kind != "sum" or x.dtype != "uint8")  # `promote` lacks the rules of uint64
    counts = kind.startswith("arg") or (kind == "sum" and KINDS[x.dtype.kind] < 2)
    dtype = "bool" if kind in ("any", "all") else "int64" if counts else x.dtype
    return convert(getattr(np, kind)(wide(x), axis, keepdims=keepdims), dtype)


def where(condition, x, y):
    dtype = promote(x, y)
    return convert(np.where(wide(condition), *(wide(convert(v, dtype)) for v in (x, y))), dtype)


def take(x, indices, axis):
    return convert(np.take(wide(x), np.asarray(indices), axis), x.dtype)


def cumsum(x, axis):
    require(np.abs(wide(x)).sum() <= LARGEST_TOTAL and x.dtype != "uint8")
    return convert(wide(x).cumsum(axis), x.dtype if KINDS[x.dtype.kind] == 2 else "int64")


def topk(x, k, axis):
    indices = np.argsort(-wide(x), axis, stable=True).take(range(k), axis)
    return convert(np.take_along_axis(wide(x), indices, axis), x.dtype), convert(indices, "int64")


def nonzero(x, size):
    found = [np.pad(part, (0, size))[:size] for part in np.nonzero(wide(x))]
    return [convert(part, "int64") for part in found]


def add_at(x, index, values):
    require(x.dtype == values.dtype != "bool" and np.abs(wide(values)).sum() <= LARGEST_TOTAL)
    sums = wide(x)
    np.add.at(sums, plain(index), wide(values))
    x[...] = sums


def softmax(x, axis):
    require(x.size)
    powers = np.exp(wide(x) - wide(x).max(axis, keepdims=True))
    return convert(powers / powers.sum(axis, keepdims=True), x.dtype)


def norm(x, weight, bias, eps, *, centred):
    # Larger operands would magnify float32's error past the margin that `rounded` allows.
    require(x.size and (np.abs(wide(x)).max() + 1) * np.abs(wide(weight)).max() <= 64)
    require(np.abs(wide(bias)).max() <= 64)
    values = wide(x) - centred * wide(x).mean(-1, keepdims=True)
    spread = np.sqrt(np.square(values).mean(-1, keepdims=True) + eps)
    return convert(values / spread * wide(weight) + wide(bias), x.dtype)


def rounded(x):
    require(np.all(np.abs(wide(x) % 1 - 0.5) > 1e-3))
    return convert(np.round(wide(x)), x.dtype)


def while_loop(cond, body, state, max_steps):
    state, steps = [x.copy() for x in state], 0
    while cond(*state) and steps < max_steps:
        state, steps = [x.copy() for x in body(*state)], steps + 1
    return state, convert(steps, "int64")


def bump(grid, block, x, count):
    require(x.dtype == "float32" and x.flags.c_contiguous)
    x += 1


def submit(plan=None, repeat=1):
    for _ in range(repeat if plan else 0):
        results = plan.function()
        plan.outputs = plan.outputs or results
        for output, values in zip(plan.outputs, [x.copy() for x in results], strict=True):
            output[...] = values


def names():
    """The global names of a program."""
    functions = "add subtract multiply maximum minimum less equal negative abs sign square"
    reductions = "sum max min argmax argmin any all"
    cl = SimpleNamespace(
        **{name: getattr(np, name) for name in functions.split()},
        **{name: partial(reduce, name) for name in reductions.split()},
        **{function.__name__: function for function in (linear, softmax, take, where, while_loop)},
        asarray=lambda values, copy=True: convert(values, values.dtype) if copy else values,
        full=lambda shape, value, dtype: convert(np.full(shape, value), dtype),
        concat=lambda parts, axis: convert(np.concat(list(map(wide, parts)), axis), parts[0].dtype),
        relu=lambda x: np.maximum(x, convert(0, x.dtype)),
        **{function.__name__: function for function in (cumsum, topk, nonzero, add_at)},
        sort=lambda x, axis: convert(np.sort(wide(x), axis), x.dtype),
        argsort=lambda x, axis: convert(np.argsort(wide(x), axis, stable=True), "int64"),
        searchsorted=lambda x, values: convert(np.searchsorted(wide(x), wide(values)), "int64"),
        round=rounded,
        matmul_nt=lambda a, b, out=None: matmul(a, b.T, out),
        layer_norm=partial(norm, centred=True),
        rms_norm=lambda x, weight, eps: norm(x, weight, 0, eps, centred=False),
    )
    engine = SimpleNamespace(
        capture=lambda function: SimpleNamespace(function=function, outputs=None), submit=submit
    )
    return {"cl": cl, "engine": engine, "bump": bump}
