"""Factorisations of batches of matrices.

`record.py` is the way in. It records a `Factorisation` (`operation.py`), whose meaning on the CPU
is in `meaning.py`. On a GPU the operation becomes a list of launches:

- `small.py`: up to 32 rows, or 16 complex ones, in registers.
- `triangular.py`: Cholesky and triangular solves of any size.
- `lu.py`: LU with partial pivoting, and the solves that use it.
- `orthogonal.py`: real QR, SVD and eigh, with one block for each matrix.

The large ones split the matrix in halves again and again, so that nearly all their work is in the
matrix products of `update.py`. What has no kernel of ours goes to `cusolver.py`.

The kernels of the first three take complex elements too (linalg/element.cuh). Only their large
products are turned into real ones.
"""
