// Combines one value from each thread of a team, in a fixed order.
#pragma once
#include "common/types.cuh"

template <class T> DEVICE T shuffle_xor(T value, int distance) {
  static_assert(sizeof(T) % 4 == 0);
  u32 words[sizeof(T) / 4];
  memcpy(words, &value, sizeof(T));
  UNROLL for (u32& word : words) word = __shfl_xor_sync(ALL_LANES, word, distance);
  memcpy(&value, words, sizeof(T));
  return value;
}

// A team is `lanes` neighbouring threads, a power of two. Every thread of the block must call this,
// and each gets its team's result. `combine` must give the same for either order of its arguments.
template <class T, class Combine> DEVICE T across_lanes(T value, int lanes, Combine combine) {
  UNROLL for (int distance = 1; distance < WARP; distance *= 2)
    if (distance < lanes) value = combine(value, shuffle_xor(value, distance));
  if (lanes > WARP) {
    __shared__ T of_warp[WARP];
    const int thread = threadIdx.y * blockDim.x + threadIdx.x, warps = lanes / WARP;
    __syncthreads();  // an earlier call may still be reading
    if (thread % WARP == 0) of_warp[thread / WARP] = value;
    __syncthreads();
    value = of_warp[(thread / WARP & -warps) + (thread & (warps - 1))];
    for (int distance = 1; distance < warps; distance *= 2)
      value = combine(value, shuffle_xor(value, distance));
  }
  return value;
}

template <class T> DEVICE T sum_across_lanes(T value, int lanes) {
  return across_lanes(value, lanes, [](T a, T b) { return a + b; });
}
