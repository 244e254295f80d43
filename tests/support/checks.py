"""What the behavioural tests share."""

import os
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import cuelist as cl

FLOATS = [cl.float64, cl.float32, cl.float16, cl.bfloat16]
INTEGERS = [cl.int64, cl.int32, cl.int16, cl.int8, cl.uint64, cl.uint32, cl.uint16, cl.uint8]
TYPES = [*FLOATS, *INTEGERS, cl.bool]
COMPLEXES = [cl.complex128, cl.complex64]
EPSILON = dict(zip(FLOATS, (2.0**-52, 2.0**-23, 2.0**-10, 2.0**-7), strict=True))

_CONTRACT = {
    cl.ShapeError: (ValueError, "SHAPE_MISMATCH"),
    cl.DTypeError: (TypeError, "DTYPE_MISMATCH"),
    cl.ArgumentError: (ValueError, "INVALID_ARGUMENT"),
    cl.OutOfRangeError: (IndexError, "OUT_OF_RANGE"),
    cl.StateError: (RuntimeError, "FAILED_PRECONDITION"),
    cl.OutOfMemoryError: (MemoryError, "OUT_OF_MEMORY"),
    cl.CompileError: (Exception, "COMPILE_ERROR"),
    cl.WaitTimeout: (TimeoutError, "TIMEOUT"),
    cl.LinAlgError: (np.linalg.LinAlgError, "LINALG_ERROR"),
}

_SLOW_COUNT = r"""
extern "C" __global__ void slow_count(int* counter, long long nanoseconds) {
  long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do {
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  } while (now - start < nanoseconds);
  *counter += 1;
}
"""


def _sleep_and_count(counter, nanoseconds):
    time.sleep(nanoseconds / 1e9)
    counter += 1


_slow_count = cl.Kernel(_SLOW_COUNT, "slow_count", reference=_sleep_and_count)


def open_engine(device, **options):
    """`device` may also be "emulator"."""
    if device != "emulator":
        return cl.Engine(device, **options)
    emulator = pytest.importorskip(
        "tests.support.emulator.device", reason="needs the CUDA bindings"
    )
    return emulator.emulate(cl.Engine("cpu", **options))


def count_slowly(counter, seconds):
    """Records work that takes this long on either device, and then adds 1 to an int32."""
    _slow_count(1, 1, counter, int(seconds * 1e9))


@contextmanager
def raises(kind, *mentions):
    """The error has its class's built-in base and code, and its message has each mention."""
    with pytest.raises(kind) as caught:
        yield caught
    builtin, code = _CONTRACT[kind]
    assert isinstance(caught.value, cl.Error) and isinstance(caught.value, builtin)
    assert caught.value.code == code
    for mention in mentions:
        assert str(mention) in str(caught.value)


def assert_works(engine):
    assert (cl.asarray([1.0, 2.0], engine=engine) + 1).tolist() == [2, 3]


def assert_same(matrix, expected, dtype=None):
    """Equal shapes and values. An expected array also fixes the type."""
    got = matrix.numpy()
    dtype = dtype or getattr(expected, "dtype", got.dtype)
    assert (matrix.shape, matrix.dtype) == (got.shape, got.dtype) == (np.shape(expected), dtype)
    np.testing.assert_array_equal(_comparable(got), _comparable(np.asarray(expected)))


def assert_close(matrix, expected, bound):
    """The largest error, relative to the largest expected value, is within `bound`."""
    assert matrix.shape == np.shape(expected)
    got = matrix if isinstance(matrix, np.ndarray) else matrix.numpy()
    error = np.abs(got.astype(complex if got.dtype.kind == "c" else float) - expected).max(
        initial=0
    )
    assert error <= bound * max(np.abs(expected).max(initial=0), 1e-6)


def whole_numbers(rng, shape, dtype=cl.float32, largest=4):
    """Sums and products of these are exact in any order, so results can be compared exactly."""
    low = 0 if np.dtype(dtype).kind in "ub" else -largest
    high = 1 if dtype == cl.bool else largest
    return np.asarray(rng.integers(low, high, shape, np.int32, endpoint=True)).astype(dtype)


def run_script(source, device, **environment):
    """Runs `source` in a new process, whose default device this is. It must end well, quietly."""
    paths = os.pathsep.join([str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")])
    ended = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source)],
        env={**os.environ, "PYTHONPATH": paths, "CUELIST_DEVICE": device, **environment},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert (ended.returncode, ended.stderr) == (0, ""), ended.stderr
    return ended.stdout.splitlines()


def _comparable(array):
    return array.astype(np.float32) if array.dtype == cl.bfloat16 else array
