// The serial part of a tile's work: 16 of its columns, one after the other, with a thread for each
// row. The earlier columns have already been subtracted from them.
#pragma once
#include "linalg/tiles.cuh"

// Replaces each row c of the panel that starts at column `first` by the x for which L x = c. L is
// the 16 x 16 block on the diagonal of `triangle`, and `divisors` has the diagonal itself. A kernel
// that CONJUGATES solves with the conjugate of L, whose diagonal must be real.
DEVICE void solve_panel(SharedTile& tile, const SharedTile& triangle, const Divisor* divisors,
                        int first) {
  if (threadIdx.x >= TILE) return;
  Element* row = &tile[threadIdx.x][first];
  auto x = load_vector<PANEL>(row);
  UNROLL for (int j = 0; j < PANEL; ++j) {
    const auto coefficients = load_vector<PANEL>(&triangle[first + j][first]);
    Element sum = 0;
    UNROLL for (int k = 0; k < j; ++k)
      sum = fma(conjugate_if<Config::CONJUGATES>(coefficients[k]), x[k], sum);
    x[j] = divisors[first + j].divide(x[j] - sum);
  }
  store_vector(row, x);
}

// Replaces the panel of a tile on the diagonal by its part of the Cholesky factor. The tile has
// `order` rows and columns. The result tells warp 0 whether every pivot was positive.
//
// A warp's lower 16 lanes hold the rows of the 16 x 16 block on the diagonal, and its upper lanes
// hold 16 of the rows below. Every warp factors that block for itself, so none waits for another.
DEVICE bool factor_panel(SharedTile& tile, int first, int order) {
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  const int first_below = first + PANEL * (warp + 1);
  const bool has_rows_below = first_below < order, takes_part = warp == 0 || has_rows_below;
  const bool is_below = lane >= PANEL && has_rows_below;
  const int row = (is_below ? first_below : first) + lane % PANEL;
  Vector<Element, PANEL> x;
  Real diagonal = 1;  // the rows past the matrix's end act as those of an identity
  if (takes_part) {
    x = load_vector<PANEL>(&tile[row][first]);
    if (row < order) diagonal = real_part(tile[row][first + lane % PANEL]);
  }
  __syncthreads();  // warp 0 is about to overwrite the block that all have read
  if (!takes_part) return true;

  // `squares` repeats the one of `sums` that lies on the diagonal. It needs no value from another
  // lane, which takes a shuffle out of the chain from one pivot to the next.
  Element sums[PANEL] = {};
  Real squares = 0;
  bool is_definite = true;
  UNROLL for (int k = 0; k < PANEL; ++k) {
    const Real pivot = __shfl_sync(ALL_LANES, diagonal - squares, k);
    is_definite &= pivot > 0;
    // The root and the quotient are estimated from one reciprocal root, and corrected once.
    const Real reciprocal = rsqrt(pivot), rough_root = pivot * reciprocal;
    const Real root = fma(fma(-rough_root, rough_root, pivot), reciprocal / 2, rough_root);
    const Element quotient = on_parts(x[k] - sums[k], [&](Real rest) {
      const Real rough = rest * reciprocal;
      return fma(fma(-rough, root, rest), reciprocal, rough);
    });
    x[k] = lane == k ? root : quotient;
    squares = add_square(quotient, squares);
    UNROLL for (int j = k + 1; j < PANEL; ++j)
      sums[j] = fma(quotient, conjugate(__shfl_sync(ALL_LANES, quotient, j)), sums[j]);
  }
  if (is_below || (warp == 0 && lane < PANEL)) store_vector(&tile[row][first], x);
  return is_definite;
}
