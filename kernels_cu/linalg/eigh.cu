// The eigenvalues and eigenvectors of each small symmetric matrix, with a block for each.
//
// This is Jacobi's method. A round pairs off the indices, and picks for each pair the rotation that
// makes its off-diagonal element zero. All those rotations are then applied together: to the rows
// and the columns of A, in blocks of 2 x 2, and to the columns of V. An odd order is padded with a
// row and a column of zeros, which no rotation touches.
#include "linalg/rotation.cuh"
#include "ptx/shared_memory.cuh"

constexpr int PAIRS = Config::PAIRS, ORDER = 2 * PAIRS;  // the most that this kernel takes
using Square = Real[ORDER][ORDER + 1];

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  Square &a = reinterpret_cast<Square*>(dynamic_shared())[0], &v = (&a)[1];
  __shared__ Rotation rotations[PAIRS];
  __shared__ int ranks[ORDER];
  const int n = p.order, thread = threadIdx.x;
  const Tournament tournament(n);
  const auto for_each_element = [&](auto visit) {
    for (int place = thread; place < ORDER * ORDER; place += Config::THREADS)
      visit(place / ORDER, place % ORDER);
  };

  // Load the lower triangle into both, and scale it.
  const auto source = matrix_of(p.source, p.source_strides, blockIdx.x);
  Scaling scaling;
  for_each_element([&](int row, int column) {
    const int below = max(row, column);
    scaling.add(a[row][column] = below < n ? source(below, min(row, column)) : 0);
    v[row][column] = row == column;
  });
  if (!scaling.settle()) {
    if (thread == 0) report(p.failure, blockIdx.x, p.not_converged_code);
    return;
  }
  const int exponent = scaling.exponent();
  for_each_element([&](int row, int column) {
    a[row][column] = scalbn(a[row][column], -exponent);
  });
  __syncthreads();

  // A thread always works on the same pair of columns.
  const int own_pair = thread % PAIRS;
  bool is_unsettled = true;
  NO_UNROLL for (int sweep = 0; sweep < MAX_SWEEPS && is_unsettled; ++sweep) {
    is_unsettled = false;
    NO_UNROLL for (int round = 0; round < tournament.rounds; ++round) {
      const int i = tournament.first(round, own_pair), j = tournament.second(round, own_pair);
      if (thread < tournament.pairs) {
        // An element is held against its own two diagonal elements, not against the whole matrix.
        // That keeps the small eigenvalues of a badly scaled matrix accurate.
        const Real between = a[j][i], rounding = fabs(a[i][i] * a[j][j]) * (EPSILON * EPSILON);
        const bool rotates = between * between > rounding / 16;
        const Real tangent = rotates ? Rotation::tangent_for(a[i][i], a[j][j], between) : 0;
        rotations[thread] = rotates ? Rotation::with_tangent(tangent) : Rotation{};
        a[i][i] = fma(-tangent, between, a[i][i]), a[j][j] = fma(tangent, between, a[j][j]);
        a[i][j] = a[j][i] = 0;
        is_unsettled |= between * between > rounding;
      }
      __syncthreads();

      // Only the blocks below the diagonal are computed, so that A stays exactly symmetric.
      if (own_pair < tournament.pairs) {
        const Rotation of_columns = rotations[own_pair];
        for (int pair = thread / PAIRS; pair < tournament.pairs; pair += Config::THREADS / PAIRS) {
          if (p.vectors)
            UNROLL for (int row = 0; row < 2; ++row)
              of_columns.apply(v[2 * pair + row][i], v[2 * pair + row][j]);
          if (pair <= own_pair) continue;
          const int k = tournament.first(round, pair), l = tournament.second(round, pair);
          Real ki = a[k][i], kj = a[k][j], li = a[l][i], lj = a[l][j];
          const Rotation of_rows = rotations[pair];
          of_columns.apply(ki, kj), of_columns.apply(li, lj);
          of_rows.apply(ki, li), of_rows.apply(kj, lj);
          a[k][i] = a[i][k] = ki, a[k][j] = a[j][k] = kj;
          a[l][i] = a[i][l] = li, a[l][j] = a[j][l] = lj;
        }
      }
      __syncthreads();
    }
    is_unsettled = needs_another_sweep(is_unsettled);
  }
  if (is_unsettled && thread == 0) report(p.failure, blockIdx.x, p.not_converged_code);

  // Write the results in the order of the values.
  for (int column = thread; column < n; column += Config::THREADS) {
    ranks[column] = rank_among(column, n, [&](int other) { return a[other][other]; });
    p.values[blockIdx.x * i64(n) + ranks[column]] = scalbn(a[column][column], exponent);
  }
  __syncthreads();
  for_each_element([&](int row, int column) {
    if (p.vectors && row < n && column < n)
      p.vectors[(blockIdx.x * i64(n) + row) * n + ranks[column]] = v[row][column];
  });
}
