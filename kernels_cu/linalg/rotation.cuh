// What Jacobi's methods for eigenvalues and for singular values share.
#pragma once
#include "common/across_lanes.cuh"
#include "linalg/matrix.cuh"

constexpr Real EPSILON = sizeof(Real) == 4 ? 0x1p-24 : 0x1p-53;
constexpr int MAX_SWEEPS = 60;  // about ten is usual

// Zeros, as in `Rotation{}`, change nothing.
struct alignas(2 * sizeof(Real)) Rotation {
  Real sine, half_tangent;  // the second is the tangent of half the angle

  // The tangent of the smaller angle that makes [[xx, xy], [xy, yy]] diagonal. `xy` is not zero.
  DEVICE static Real tangent_for(Real xx, Real yy, Real xy) {
    const Real ratio = (yy - xx) / (2 * xy), size = fabs(ratio);
    const Real hypotenuse = size > 1 / EPSILON ? size : sqrt(fma(size, size, Real(1)));
    return copysign(1 / (size + hypotenuse), ratio);
  }
  DEVICE static Rotation with_tangent(Real tangent) {
    const Real cosine = rsqrt(fma(tangent, tangent, Real(1))), sine = tangent * cosine;
    return {sine, sine / (1 + cosine)};
  }

  // Written as small corrections to x and y, so that a small rotation adds almost no error.
  DEVICE void apply(Real& x, Real& y) const {
    const Real old_x = x;
    x = fma(-sine, fma(half_tangent, x, y), x);
    y = fma(sine, fma(-half_tangent, y, old_x), y);
  }
};

// A sweep meets every pair of indices once, as a round-robin tournament does: the last player stays
// in place while the others move round. The pairs of one round share no index. With an odd count,
// the last player is missing, and `second` of pair 0 is past the end.
struct Tournament {
  int pairs, rounds;

  DEVICE explicit Tournament(int count) : pairs(ceil_div(count, 2)), rounds(2 * pairs - 1) {}
  DEVICE int first(int round, int pair) const {
    return round + pair < rounds ? round + pair : round + pair - rounds;
  }
  DEVICE int second(int round, int pair) const {
    return pair == 0 ? rounds : round >= pair ? round - pair : round - pair + rounds;
  }
};

// Whether any thread of the block has found that another sweep is needed. All of them must call it.
DEVICE bool needs_another_sweep(bool is_unsettled) {
  return sum_across_lanes(int(is_unsettled), blockDim.x) > 0;
}

// The place of `value_at(own)` among `count` values in rising order. Equal ones keep their order.
template <class ValueAt> DEVICE int rank_among(int own, int count, ValueAt value_at) {
  const Real value = value_at(own);
  int rank = 0;
  for (int other = 0; other < count; ++other)
    rank += value_at(other) < value || (value_at(other) == value && other < own);
  return rank;
}

// Finds the power of two that brings the largest element of a matrix near 1, so that no sum of
// squares overflows or underflows. Each thread adds its elements, and then all of them `settle`.
struct Scaling {
  Real largest = 0;

  DEVICE void add(Real value) {
    largest = fmax(largest, value == value ? fabs(value) : 1 / Real(0));
  }
  // Gives whether all the elements are finite.
  DEVICE bool settle() {
    largest = across_lanes(largest, blockDim.x, [](Real x, Real y) { return fmax(x, y); });
    return isfinite(largest);
  }
  DEVICE int exponent() const { return largest == 0 ? 0 : ilogb(largest); }
};
