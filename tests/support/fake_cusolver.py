"""Stands in for `nvmath.bindings.cusolverDn`, on the memory of the CPU device.

Each function has the arguments of nvmath's, and does with SciPy what cuSOLVER's manual says. It
reads and writes through the addresses, by columns, and checks the combination of types.
"""

import ctypes

import numpy as np
import scipy.linalg

TYPES = {0: np.float32, 1: np.float64, 4: np.complex64, 5: np.complex128}  # cudaDataType
REAL_CODES = {0: 0, 1: 1, 4: 0, 5: 1}
LOWER, WORKSPACE = 0, 24


def matrix_at(address, dtype, rows, columns=1, leading=None):
    leading = rows if leading is None else leading
    assert leading >= rows
    memory = (ctypes.c_char * (leading * columns * np.dtype(dtype).itemsize)).from_address(address)
    return np.frombuffer(memory, dtype).reshape(columns, leading).T[:rows]


class FakeCusolver:
    """`calls` lists the routines that ran. With `perturbs`, the polar SVD gives up."""

    def __init__(self, device):
        self.device, self.calls, self.perturbs = device, [], False

    def __getattr__(self, name):
        if not name.endswith("_buffer_size"):
            raise AttributeError(name)
        return lambda *arguments: (WORKSPACE, WORKSPACE) if name[0] == "x" else WORKSPACE

    def create(self):
        return 1

    def create_params(self):
        return 2

    def set_stream(self, handle, stream):
        """Real calls queue behind the stream's earlier work. These run at once, so they wait."""
        while not self.device.reached(None, 1.0):
            pass

    def xsyevd(self, *arguments):
        self._eigh("xsyevd", *arguments, 1)

    def xsyev_batched(self, *arguments):
        self._eigh("xsyev_batched", *arguments)

    def _eigh(self, name, handle, params, jobz, uplo, n, a_type, a, lda, w_type, w, compute, *rest):
        *room, info, batch = rest
        assert (w_type, compute) == (REAL_CODES[a_type], a_type)
        matrices = matrix_at(a, TYPES[a_type], n, n * batch, lda)
        for number, matrix in enumerate(np.split(matrices, batch, 1)):
            assert not matrix.diagonal().imag.any()  # the manual does not say that it is ignored
            values, vectors = scipy.linalg.eigh(matrix, lower=uplo == LOWER, driver="evd")
            matrix_at(w, TYPES[w_type], n, batch)[:, number] = values
            matrix[...] = vectors if jobz else np.nan
        self._finish(name, *room, info)

    def xgeqrf(self, handle, params, m, n, a_type, a, lda, tau_type, tau, compute, *rest):
        assert a_type == tau_type == compute
        matrix = matrix_at(a, TYPES[a_type], m, n, lda)
        (matrix[...], scales), _ = scipy.linalg.qr(matrix, mode="raw")
        matrix_at(tau, TYPES[a_type], min(m, n))[:, 0] = scales
        self._finish("xgeqrf", *rest)

    def sorgqr(self, *arguments):
        self._make_q("sorgqr", np.float32, *arguments)

    def dorgqr(self, *arguments):
        self._make_q("dorgqr", np.float64, *arguments)

    def cungqr(self, *arguments):
        self._make_q("cungqr", np.complex64, *arguments)

    def zungqr(self, *arguments):
        self._make_q("zungqr", np.complex128, *arguments)

    def _make_q(self, name, dtype, handle, m, n, k, a, lda, tau, work, lwork, info):
        assert m >= n >= k and lwork == WORKSPACE
        matrix, scales = matrix_at(a, dtype, m, n, lda), matrix_at(tau, dtype, k)[:, 0]
        matrix[...] = getattr(scipy.linalg.lapack, name)(matrix, scales)[0]
        self.calls.append(name)

    def xgesvd(self, handle, params, jobu, jobvt, m, n, *rest):
        assert m >= n and jobu == jobvt and chr(jobu) in "ASN"
        self._svd("xgesvd", jobu != ord("N"), jobu == ord("A"), m, n, *rest)

    def xgesvdp(self, handle, params, jobz, econ, m, n, *rest):
        self._svd("xgesvdp", jobz, not econ, m, n, *rest)
        return 1e-9 if self.perturbs else 0.0

    def _svd(self, name, vectors, full, m, n, a_type, a, lda, s_type, s, *rest):
        u_type, u, ldu, v_type, v, ldv, compute, *rest = rest
        assert a_type == u_type == v_type == compute and s_type == REAL_CODES[a_type]
        matrix = matrix_at(a, TYPES[a_type], m, n, lda)
        left, values, vh = scipy.linalg.svd(matrix, full_matrices=full)
        matrix[...] = np.nan
        matrix_at(s, TYPES[s_type], n)[:, 0] = values
        if vectors:
            matrix_at(u, TYPES[u_type], *left.shape, ldu)[...] = left
            matrix_at(v, TYPES[v_type], n, n, ldv)[...] = vh.conj().T if name == "xgesvdp" else vh
        self._finish(name, *rest)

    def _finish(self, name, on_device, device_bytes, on_host, host_bytes, info):
        assert on_device and on_host and device_bytes == host_bytes == WORKSPACE
        matrix_at(info, np.int32, 1)[...] = 0
        self.calls.append(name)
