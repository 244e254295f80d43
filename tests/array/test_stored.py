"""What users stored with a release still opens."""

import pickle
from pathlib import Path

import numpy as np

from tests.support.checks import assert_same


def test_matrices_that_version_0_1_0_pickled(engine):
    stored = pickle.loads(Path(__file__).with_name("matrices_0.1.0.pickle").read_bytes())
    assert_same(stored.pop("0-d"), np.float32(2.5))
    assert_same(stored.pop("empty"), np.zeros((0, 3), np.float32))
    assert len(stored) >= 8  # the types of that release
    for name, matrix in stored.items():
        assert_same(matrix, np.arange(6).reshape(2, 3).T.astype(name))
        assert matrix.engine is engine
