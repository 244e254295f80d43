// A small matrix in registers. Each lane of a team holds one row.
#pragma once
#include "common/across_lanes.cuh"
#include "linalg/matrix.cuh"
#include "nest/combiners.cuh"

constexpr int N = Config::N, LANES = Config::LANES;

struct Team {
  int row = threadIdx.x % LANES, first_lane = threadIdx.x % WARP - row;
  i64 number = (i64(blockIdx.x) * Config::THREADS + threadIdx.x) / LANES;

  template <class T> DEVICE T from(int lane, T value) const {
    return __shfl_sync(ALL_LANES, value, first_lane + lane);
  }
  DEVICE u32 vote(bool yes) const {
    return __ballot_sync(ALL_LANES, yes) >> first_lane & ALL_LANES >> (WARP - LANES);
  }

  // Among the rows that are left, the first whose candidate has the greatest magnitude or is NaN.
  DEVICE int pivot_row(Element candidate, bool is_left) const {
    const Real magnitude = candidate != candidate ? worst<Real, false>() : pivot_size(candidate);
    const Real size = is_left ? magnitude : -1;
    const Real largest = across_lanes(size, LANES, [](Real x, Real y) { return fmax(x, y); });
    return __ffs(vote(size == largest)) - 1;
  }

  // A lane without a row gets zeros.
  DEVICE void load(Element (&values)[N], const Parameters& p, i64 matrix) const {
    const Element* first = p.a + matrix * p.a_strides[0] + row * p.a_strides[1];
    UNROLL for (int j = 0; j < N; ++j) values[j] = row < N ? first[j * p.a_strides[2]] : 0;
  }
};
