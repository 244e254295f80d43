"""Divisions that a kernel does with the reciprocal of a divisor that several points share."""

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import assert_same
from tests.support.offline import H100, sources_for

ROWS, COLUMNS = 64, 4096


def all_quotients(dividends, divisors):
    return dividends / divisors[:, None]


@pytest.mark.emulated
def test_quotients_are_correctly_rounded(engine, rng):
    a, b = (rng.normal(size=count).astype(np.float32) for count in (COLUMNS, ROWS))
    a[:100:10] = b[:50:5] = [0, -0.0, np.inf, -np.inf, np.nan, 1e-42, 1e-25, 1e25, 3e38, 1]
    x, y = cl.asarray(a), cl.asarray(b)
    quotients = cl.empty((ROWS, COLUMNS))

    def divide():
        quotients[...] = all_quotients(x, y)

    engine.submit(engine.capture(divide))
    with np.errstate(all="ignore"):
        assert_same(quotients, all_quotients(a, b))


def test_only_work_on_all_pairs_takes_the_fast_path():
    def has_fast_path(shape):
        (source,) = sources_for(H100, all_quotients, (shape, cl.float32), ((ROWS,), cl.float32))
        return "try_to_divide" in source.text

    assert has_fast_path((COLUMNS,))
    assert not has_fast_path((ROWS, COLUMNS))
