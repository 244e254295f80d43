// The singular value decomposition of each tall matrix of a batch, with a block for each.
//
//   1. A = Q R. The rows of R are much nearer to orthogonal than the columns of A, and shorter.
//   2. Jacobi rotations make them orthogonal: Rᵀ V = W. The singular values S are the norms of W's
//      columns, and W = Z S for an orthogonal Z. So A = (Q V) S Zᵀ.
//   3. Z comes from a QR of W. Dividing by S instead would fail where a singular value is zero.
//
// U has `inner` columns. If that is 0, only the values are wanted.
#include "linalg/jacobi.cuh"

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  const int n = p.columns;
  Workspace workspace(p);
  const Columns w(workspace, n, n), v(workspace, n, p.inner ? n : 0), a(workspace, p.rows, n);
  const Columns buffers(workspace, p.rows, p.inner ? team_count() : 0);
  Real *const taus = workspace.take(n), *const norms = workspace.take(n);
  int* const by_size = reinterpret_cast<int*>(workspace.take(n));

  // Load A, and scale it.
  const auto source = matrix_of(p.source, p.source_strides, blockIdx.x);
  Scaling scaling;
  a.for_each([&](int row, int column) { scaling.add(a[column][row] = source(row, column)); });
  if (!scaling.settle()) {
    if (threadIdx.x == 0) report(p.failure, blockIdx.x, p.not_converged_code);
    return;
  }
  const int exponent = scaling.exponent();
  a.for_each([&](int row, int column) { a[column][row] = scalbn(a[column][row], -exponent); });

  // 1 and 2.
  factor_qr(a, taus);
  w.fill([&](int row, int column) { return column <= row ? a[row][column] : 0; });
  v.fill([&](int row, int column) { return Real(row == column); });
  if (!orthogonalise(w, v) && threadIdx.x == 0) report(p.failure, blockIdx.x, p.not_converged_code);
  for_each_in_teams(0, n, [&](int column, bool exists) {
    Real squares = 0;
    for (int i = lane_in_team(); i < n; i += LANES)
      squares = fma(w[column][i], w[column][i], squares);
    squares = sum_across_lanes(squares, LANES);
    if (exists && lane_in_team() == 0) norms[column] = sqrt(squares);
  });
  __syncthreads();

  for (int column = threadIdx.x; column < n; column += blockDim.x) {
    const int rank = rank_among(column, n, [&](int other) { return -norms[other]; });
    by_size[rank] = column;
    p.values[blockIdx.x * i64(n) + rank] = scalbn(norms[column], exponent);
  }
  if (!p.inner) return;
  __syncthreads();

  // U = Q V. Its columns past V's, if it is square, are those of Q.
  const auto u = matrix_of(p.u, p.u_strides, blockIdx.x);
  const auto vh = matrix_of(p.vh, p.vh_strides, blockIdx.x);
  multiply_by_q(
      a, taus, buffers, p.inner, false,
      [&](int row, int column) {
        return row < n && column < n ? v[by_size[column]][row] : Real(row == column);
      },
      [&](int row, int column, Real value) { u(row, column) = value; });
  __syncthreads();

  // 3. V's memory now takes the sorted W. Its R is S but for the signs, which move into Z.
  const Columns& sorted = v;
  sorted.fill([&](int row, int column) { return w[by_size[column]][row]; });
  factor_qr(sorted, taus);
  multiply_by_q(
      sorted, taus, buffers, n, true,
      [&](int row, int column) {
        return row == column ? copysign(Real(1), sorted[row][row]) : Real(0);
      },
      [&](int row, int column, Real value) { vh(column, row) = value; });
}
