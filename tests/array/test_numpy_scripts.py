"""Scripts as people write them for NumPy give the same results with only their import changed."""

import numpy
import pytest

import cuelist
from tests.support.checks import open_engine


def poisson_equation(np):
    source = np.zeros((6, 6), order="F")
    source.flat[::7] = 1
    second = np.eye(6, 6, 1) - 2 * np.identity(6) + np.eye(6, 6, -1)
    laplacian = np.kron(np.eye(6), second) + np.kron(second, np.eye(6))
    field = np.linalg.solve(laplacian, source.flatten(order="F")).reshape((6, 6), order="F")
    return field, *np.gradient(field, 0.1)


def statistics_of_groups(np):
    data = np.sin(np.arange(60.0) ** 1.5).reshape(20, 3)
    data[3, 1] = np.nan
    labels, is_known = (data[:, 0] > 0).astype(np.intp), ~np.isnan(data)
    means = {k: data[labels == k].mean(axis=0, where=is_known[labels == k]) for k in set(labels)}
    signs, counts = np.unique(data > 0, axis=0, return_counts=True)
    return means[0], means[1], signs, counts, np.quantile(data[4:], 0.3, axis=0, method="nearest")


def drawdown(np):
    prices = 100 * np.exp(np.cumsum(0.02 * np.cos(np.arange(40.0) ** 2)))
    losses = 1 - prices / np.maximum.accumulate(prices)
    with np.errstate(divide="ignore"):
        ratios = np.divide(prices, losses, out=np.zeros_like(prices), where=losses > 0)
    return losses.max(initial=0), ratios, np.int16(prices)


def quantum_circuit(np):
    qubits, hadamard = 10, np.array([[1, 1], [1, -1]]) / np.sqrt(2)
    state = np.zeros([2] * qubits, dtype=np.complex128)
    state[(0,) * qubits] = 1j
    for qubit in (0, 3, 9):
        state = np.moveaxis(np.tensordot(hadamard, state, axes=([1], [qubit])), 0, qubit)
    return state, (np.abs(state) ** 2).sum(axis=tuple(range(1, qubits, 2)))


@pytest.mark.parametrize(
    "script", [poisson_equation, statistics_of_groups, drawdown, quantum_circuit]
)
def test_a_script_gives_numpys_results(device, script):
    with open_engine(device, default_float=cuelist.float64):
        for ours, theirs in zip(script(cuelist), script(numpy), strict=True):
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            assert numpy.allclose(ours.numpy(), theirs, rtol=1e-9, atol=1e-12)
