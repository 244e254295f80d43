// The lower Cholesky factor, from the lower triangle. The diagonal is taken to be real.
#include "linalg/team.cuh"

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  const Team team;
  Element a[N];
  team.load(a, p, lesser(team.number, p.teams - 1));
  bool is_definite = true;
  // The squares are summed apart from the diagonal, which may be far larger and would round each.
  Real diagonal = 0, squares = 0;
  UNROLL for (int k = 0; k < N; ++k)
    if (k == team.row) diagonal = real_part(a[k]);
  UNROLL for (int k = 0; k < N; ++k) {
    const Real square = team.from(k, diagonal - squares), root = sqrt(square);
    is_definite &= square > 0;
    const auto by_root = [&](Real part) { return part / root; };
    a[k] = team.row < k ? 0 : team.row == k ? root : on_parts(a[k], by_root);
    squares = add_square(a[k], squares);
    UNROLL for (int j = k + 1; j < N; ++j) a[j] = fma(-a[k], conjugate(team.from(j, a[k])), a[j]);
  }
  if (team.number >= p.teams || team.row >= N) return;
  if (!is_definite && team.row == 0) report(p.failure, team.number, INDEFINITE);
  UNROLL for (int j = 0; j < N; ++j) p.result[(team.number * N + team.row) * N + j] = a[j];
}
