// One-sided Jacobi: rotates pairs of columns until all of them are orthogonal to each other.
#pragma once
#include "linalg/householder.cuh"
#include "linalg/rotation.cuh"

// The largest element of the matrix is about 1. A column with a smaller sum of squares than this is
// far below its rounding error, and the products of such sums would underflow.
constexpr Real NEGLIGIBLE = sizeof(Real) == 4 ? 0x1p-80 : 0x1p-400;

// Columns are read in whole vectors here, so the padding after their last row must be zeros.
DEVICE void rotate_columns(const Columns& of, int i, int j, Rotation rotation) {
  for (int row = lane_in_team() * VECTOR; row < of.rows; row += LANES * VECTOR) {
    auto x = load_vector<VECTOR>(of[i] + row), y = load_vector<VECTOR>(of[j] + row);
    UNROLL for (int e = 0; e < VECTOR; ++e) rotation.apply(x[e], y[e]);
    store_vector(of[i] + row, x), store_vector(of[j] + row, y);
  }
}

// Makes columns i and j of `w` orthogonal, and gives the same rotation to those of `v`. The result
// says whether they were so far from orthogonal that another sweep is needed.
DEVICE bool orthogonalise_pair(const Columns& w, const Columns& v, int i, int j, bool exists) {
  Real xx = 0, yy = 0, xy = 0;
  for (int row = lane_in_team() * VECTOR; row < (exists ? w.rows : 0); row += LANES * VECTOR) {
    const auto x = load_vector<VECTOR>(w[i] + row), y = load_vector<VECTOR>(w[j] + row);
    UNROLL for (int e = 0; e < VECTOR; ++e)
      xx = fma(x[e], x[e], xx), yy = fma(y[e], y[e], yy), xy = fma(x[e], y[e], xy);
  }
  xx = sum_across_lanes(xx, LANES), yy = sum_across_lanes(yy, LANES);
  xy = sum_across_lanes(xy, LANES);
  if (fmin(xx, yy) < NEGLIGIBLE) return false;
  const Real cosine_between = fabs(xy) * rsqrt(xx) * rsqrt(yy);
  if (cosine_between <= EPSILON) return false;

  const Rotation rotation = Rotation::with_tangent(Rotation::tangent_for(xx, yy, xy));
  rotate_columns(w, i, j, rotation);
  if (v.count) rotate_columns(v, i, j, rotation);
  return cosine_between > 8 * EPSILON;  // rounding alone leaves a cosine of a few EPSILON
}

// Gives whether the sweeps converged. `v` may have no columns.
DEVICE bool orthogonalise(const Columns& w, const Columns& v) {
  const Tournament tournament(w.count);
  __syncthreads();
  NO_UNROLL for (int sweep = 0; sweep < MAX_SWEEPS; ++sweep) {
    bool is_unsettled = false;
    NO_UNROLL for (int round = 0; round < tournament.rounds; ++round) {
      for_each_in_teams(0, tournament.pairs, [&](int pair, bool exists) {
        const int i = tournament.first(round, pair), j = tournament.second(round, pair);
        is_unsettled |= orthogonalise_pair(w, v, i, j, exists && j < w.count);
      });
      __syncthreads();
    }
    if (!needs_another_sweep(is_unsettled)) return true;
  }
  return false;
}
