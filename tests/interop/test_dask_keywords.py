"""On a chunk, each keyword of NumPy's has NumPy's effect or is refused. None is dropped."""

import inspect

import numpy as np
import pytest

import cuelist as cl
from cuelist._dask.chunk import as_chunk
from cuelist._dask.functions import FUNCTIONS

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("engine")]

ARRAYS = {
    "a": np.array([[200, 3, 90], [7, 250, 16], [128, 1, 33]], np.uint8),
    "f": np.array([[0.25, np.nan, -2.5], [7.75, 1.5, 300.125], [-1, 4, 9]], np.float32),
    "v": np.array([1, 4, 9], np.int64),
}
# The required arguments of the functions that take more than the array `a`.
REQUIRED = {
    "broadcast_to": "a, (2, 3, 3)", "concatenate": "[a, f]", "stack": "[a, f]", "dot": "a, f",
    "einsum": "'ij,jk', a, a", "expand_dims": "a, 0", "full_like": "a, 5", "isclose": "f, f + 0.5",
    "moveaxis": "a, 0, 1", "outer": "v, v", "pad": "a, 1", "repeat": "a, 2", "reshape": "a, 9",
    "roll": "a, 1", "searchsorted": "v, v", "swapaxes": "a, 0, 1", "take": "a, [0, 4]",
    "tensordot": "a, f", "tile": "a, 2", "where": "a > 9, a, f", "arange": "0, 5, 1, like=a",
    "nan_to_num": "f / (f - 4)", "norm": "f[1:]", "round": "f", "around": "f",
    "array_split": "a, 3", "hsplit": "a, 3", "vsplit": "a, 3", "dsplit": "a[None], 3",
    "digitize": "a, v", "rollaxis": "a, 1", "sliding_window_view": "v, 2",
    **dict.fromkeys(("kron", "inner", "vdot"), "a, f"),
    **dict.fromkeys(("array", "asarray", "asanyarray"), "a, like=a"),
}  # fmt: skip
VALUES = {
    "dtype": "'int64' 'float64' 'uint8'", "casting": "'no' 'unsafe'", "order": "'F' 'K'",
    "axis": "0 1", "axes": "(1,0)", "axis1": "1", "axis2": "0", "offset": "1", "k": "1", "n": "0 2",
    "prepend": "5 0.1", "append": "-1", "keepdims": "True", "initial": "255", "where": "v>1",
    "ddof": "1", "correction": "1", "mean": "f[2:]", "kind": "'stable'", "stable": "True",
    "subok": "True", "copy": "True", "ndmin": "3", "ndmax": "1", "shape": "(2,4)", "decimals": "1",
    "rtol": "0.3", "atol": "1", "equal_nan": "True", "side": "'right'", "sorter": "[2,1,0]",
    "mode": "'wrap'", "nan": "5", "posinf": "6", "neginf": "7", "ord": "1", "optimize": "True",
    "a_min": "9", "a_max": "9", "min": "9", "max": "9", "device": "'cpu'", "constant_values": "7",
    "descending": "True", "deg": "True", "right": "True", "start": "2", "writeable": "False",
    "overwrite_input": "True", "norm": "'ortho'", "s": "None",
}  # fmt: skip
UNLISTED = {np.einsum: ["dtype", "order", "casting"], np.pad: ["constant_values"]}
TESTED_APART = {"out", "like"}


def outcome(line, convert):
    """The result as an array, or the error."""
    try:
        result = eval(line, {"np": np} | {name: convert(x.copy()) for name, x in ARRAYS.items()})
        return np.asarray(result)
    except (TypeError, ValueError, IndexError) as error:
        return error


def assert_as_numpy(line, may_refuse=False):
    got, expected = outcome(line, as_chunk), outcome(line, np.asarray)
    if isinstance(expected, Exception):
        assert isinstance(got, Exception), line
    elif not (may_refuse and isinstance(got, cl.Error)):
        assert not isinstance(got, Exception), (line, got)
        bound = 1e-6 if expected.dtype == np.float32 else 1e-12
        np.testing.assert_allclose(got, expected, rtol=bound, strict=True, err_msg=line)


def keywords_of(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # older versions of NumPy give none for functions written in C
        parameters = []
    optional = [p for p in parameters if p.default is not p.empty and p.kind != p.POSITIONAL_ONLY]
    return [p.name for p in optional if p.name not in TESTED_APART] + UNLISTED.get(function, [])


def test_every_keyword_of_every_function():
    for function in FUNCTIONS.keys() - {np.empty_like, np.arange}:
        name = function.__name__
        module = f"{function.__module__}.".removeprefix("numpy.")
        required = REQUIRED.get(name, "f" if name.startswith("nan") else "a")
        if not keywords_of(function) and name != "result_type":
            assert_as_numpy(f"np.{module}{name}({required})")
        for keyword in keywords_of(function):
            for value in VALUES[keyword].split():
                call = f"np.{module}{name}({required}, {keyword}={value})"
                assert_as_numpy(call, may_refuse=True)


@pytest.mark.parametrize(
    "line",
    """
    np.einsum("ij,jk", a, a, dtype="int64")
    np.einsum("ij->", a, dtype="int64")
    np.einsum("ij->i", f[1:], dtype="int64", casting="unsafe")
    np.einsum("ij,j", a, v, casting="no")
    np.einsum(a, [0, 1], a, [1, 2], dtype="int64")
    np.diff(a, prepend=0.1, append=a[:, :1])
    np.diff(f, prepend=1)
    np.diff(np.arange(3), prepend=v)
    np.mean(v + 2**40, dtype="int64")
    f.astype("int8", casting="safe")
    np.add(a, 0.5, out=a)
    np.add(a, a, dtype="int64", out=np.zeros((3, 3)))
    a.T.ravel("K")
    a.T.flatten("A")
    a.copy("F").ravel("K")
    a.T.astype("f4").ravel("K")
    a.T.astype("u1", order="C", copy=False).ravel("K")
    np.asarray(a.T, order="C", like=a).ravel("K")
    np.copy(a.T, order="C").ravel("K")
    np.asarray(a, "f4", copy=False, like=a)
    a.transpose(order="F")
    (np.array(a, like=a).fill(0), a)[1]
    (np.asarray(a, like=a).fill(0), a)[1]
    (np.asarray(a, copy=True, like=a).fill(0), a)[1]
    """.strip().splitlines(),
    ids=str.strip,
)
def test_keywords_that_change_types_order_or_sharing(line):
    assert_as_numpy(line.strip())
