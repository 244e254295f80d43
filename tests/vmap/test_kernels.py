"""The forms of steps that only `vmap` makes, through both planners and the CUDA kernels."""

import numpy as np
import pytest

import cuelist as cl
from tests.vmap.loop import check_against_loop


@pytest.mark.emulated(quick=True)
def test_writes_through_mapped_indices(engine):
    def f(x, index):
        x[index] = x[:3] * 2
        return cl.nonzero(x > 8, size=2)

    x, indices = np.arange(15, dtype=np.int32).reshape(3, 5), [[0, 0, 4], [3, -1, 4], [1, 2, 1]]
    check_against_loop(f, x, np.array(indices))
