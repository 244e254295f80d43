// Rearranges a tensor-core product's results, so that each lane can store 16 contiguous bytes.
#pragma once
#include "common/across_lanes.cuh"
#include "common/vector.cuh"

// `sums` are a lane's 16 results for 32 columns, and `r` picks one of its two rows. The four lanes
// of that row round their pairs to the 16-bit type E and exchange them, so that lane t ends with
// the columns from 8t to 8t + 7. The whole warp must call this.
template <class E> DEVICE Vector<E, 8> run_of_row(const f32* sums, int r) {
  const int lane = threadIdx.x % 4;
  u32 pairs[4];
  UNROLL for (int j = 0; j < 4; ++j) {
    const f32* two = sums + 4 * j + 2 * r;
    pairs[j] = pair_of<E>(two[0], two[1]);
  }
  UNROLL for (int distance = 1; distance < 4; distance *= 2) {
    UNROLL for (int j = 0; j < 4; ++j) {
      if (j & distance) continue;
      u32 &low = pairs[j], &high = pairs[j + distance];
      const u32 got = shuffle_xor(lane & distance ? low : high, distance);
      low = lane & distance ? got : low, high = lane & distance ? high : got;
    }
  }
  Vector<E, 8> run;
  memcpy(&run, pairs, sizeof run);
  return run;
}
