// Gaussian elimination with partial pivoting. A team solves for up to COLUMNS right-hand sides, or
// with none gives the pivots, whose product is the determinant. Rows never move between lanes.
#include "linalg/team.cuh"

constexpr int COLUMNS = Config::COLUMNS;

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  const Team team;
  const bool exists = team.number < p.teams && team.row < N;
  i64 matrix = lesser(team.number, p.teams - 1);
  const i64 column = peel(matrix, p.teams_per_matrix) * COLUMNS;
  // What is to be subtracted from b is summed apart, for four steps at a time. A large b is then
  // rounded less often, and one that shrinks as it is eliminated still has small sums.
  Element a[N], b[COLUMNS + !COLUMNS], sums[COLUMNS + !COLUMNS] = {};
  team.load(a, p, matrix);
  const Element* given = p.b + matrix * p.b_strides[0] + team.row * p.b_strides[1];
  UNROLL for (int j = 0; j < COLUMNS; ++j)
    b[j] = exists && column + j < p.columns ? given[(column + j) * p.b_strides[2]] : 0;

  int step = N;  // at which this row is the pivot's
  Element diagonal = 1;
  UNROLL for (int k = 0; k < N; ++k) {
    const bool is_left = team.row < N && step == N;
    const int best = team.pivot_row(a[k], is_left);
    const bool is_odd = __popc(team.vote(is_left && team.row < best)) % 2;
    const Element pivot = team.from(best, a[k]);
    if (team.row == best) step = k, diagonal = is_odd && !COLUMNS ? -pivot : pivot;
    const bool changes = is_left && team.row != best && pivot != 0;
    const Element factor = Divisor::of(pivot).divide(a[k]);
    // Without FMA, rows in a simple ratio more often cancel exactly, and show as singular.
    UNROLL for (int j = k + 1; j < N; ++j) {
      const Element above = team.from(best, a[j]);
      if (changes) a[j] = a[j] - factor * above;
    }
    UNROLL for (int j = 0; j < COLUMNS; ++j) {
      const Element above = team.from(best, b[j] - sums[j]);
      if (changes) sums[j] = fma(factor, above, sums[j]);
      if (k % 4 == 3) b[j] = b[j] - sums[j], sums[j] = 0;
    }
  }

  if constexpr (COLUMNS == 0) {
    if (exists) p.result[matrix * N + step] = diagonal;
  } else {
    if (exists && diagonal == 0) report(p.failure, matrix, SINGULAR);
    const Divisor by_diagonal = Divisor::of(diagonal);
    UNROLL for (int k = N - 1; k >= 0; --k) {
      const int owner = __ffs(team.vote(step == k)) - 1;
      UNROLL for (int j = 0; j < COLUMNS; ++j) {
        const Element solved = team.from(owner, by_diagonal.divide(b[j] - sums[j]));
        if (step < k) sums[j] = fma(a[k], solved, sums[j]);
      }
    }
    UNROLL for (int j = 0; j < COLUMNS; ++j)
      if (exists && column + j < p.columns)
        p.result[(matrix * N + step) * p.columns + column + j] = by_diagonal.divide(b[j] - sums[j]);
  }
}
