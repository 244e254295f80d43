// The QR factorisation of each matrix of a batch, with a block for each. Q has `inner` columns.
#include "linalg/householder.cuh"

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  Workspace workspace(p);
  const Columns a(workspace, p.rows, p.columns), buffers(workspace, p.rows, team_count());
  Real* const taus = workspace.take(p.columns);

  const auto source = matrix_of(p.source, p.source_strides, blockIdx.x);
  a.for_each([&](int row, int column) { a[column][row] = source(row, column); });
  factor_qr(a, taus);

  const auto q = matrix_of(p.q, p.q_strides, blockIdx.x);
  const auto r = matrix_of(p.r, p.r_strides, blockIdx.x);
  a.for_each([&](int row, int column) {
    if (row < p.inner) r(row, column) = row <= column ? a[column][row] : 0;
  });
  multiply_by_q(
      a, taus, buffers, p.inner, true, [](int row, int column) { return Real(row == column); },
      [&](int row, int column, Real value) { q(row, column) = value; });
}
