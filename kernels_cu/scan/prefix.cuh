// Prefixes across the threads of a team, and across the tiles of a row. The order is fixed.
#pragma once
#include "common/published.cuh"
#include "nest/combiners.cuh"

template <class State> using ValueOf = decltype(State{}.value);
template <class State> DEVICE ValueOf<State> combine(ValueOf<State> a, ValueOf<State> b) {
  State state;
  state.value = a;
  state.take(b);
  return state.value;
}

template <class T> struct Prefix { T before, total; };

// Across LANES neighbouring lanes. The whole warp must call this.
template <class State, int LANES, class T> DEVICE Prefix<T> prefix_in_warp(T value) {
  const int lane = threadIdx.x % WARP;
  UNROLL for (int distance = 1; distance < LANES; distance *= 2) {
    const T earlier = __shfl_sync(ALL_LANES, value, (lane - distance) & (WARP - 1));
    if (lane % LANES >= distance) value = combine<State>(earlier, value);
  }
  const T before = __shfl_sync(ALL_LANES, value, (lane - 1) & (WARP - 1));
  return {lane % LANES ? before : State{}.value, __shfl_sync(ALL_LANES, value, lane | (LANES - 1))};
}

// Across WARPS neighbouring warps, of one value for each. The whole block must call this, and pass
// a barrier before it calls again.
template <class State, int WARPS, class T> DEVICE Prefix<T> prefix_of_warps(T value) {
  if constexpr (WARPS == 1) {
    return {State{}.value, value};
  } else {
    // In the emulator, g++ would run a constructor for a bare static array of complex numbers.
    __shared__ struct { T values[WARP]; } shared;
    T* of_warp = shared.values;
    const int warp = threadIdx.x / WARP;
    if (threadIdx.x % WARP == 0) of_warp[warp] = value;
    __syncthreads();
    const auto all = prefix_in_warp<State, WARPS>(of_warp[(warp & -WARPS) + threadIdx.x % WARPS]);
    return {__shfl_sync(ALL_LANES, all.before, warp % WARPS), all.total};
  }
}

// All that comes before this tile. The tiles are the leaves of a tree with 32 branches, and the
// last tile under each node publishes its total. So no tile waits for a chain of others, and the
// order of additions is fixed. `tree` starts as zeros. The whole block must call this.
template <class State, int LEVELS, class T>
DEVICE T prefix_of_tiles(u64* tree, u32 tile, u32 tiles, T total) {
  __shared__ T result;
  if (const u32 lane = threadIdx.x; lane < WARP) {
    constexpr int WORDS = Published<T>::WORDS;
    u64* siblings[LEVELS];
    Published<T> seen[LEVELS];
    const auto branch = [&](int level) { return (tile >> 5 * level) % WARP; };
    if (lane == 0) Published<T>::write(tree + tile * WORDS, total);
    UNROLL for (int level = 0; level < LEVELS; ++level) {
      siblings[level] = tree + ((tile >> 5 * level) - branch(level)) * WORDS;
      if (lane < branch(level)) seen[level].poll(siblings[level] + lane * WORDS);
      tree += ceil_div(tiles, 1u << 5 * level) * WORDS;
    }
    T before = State{}.value;
    bool is_last = true;
    UNROLL for (int level = 0; level < LEVELS; ++level) {
      if (level > 0 && is_last && lane == 0)
        Published<T>::write(siblings[level] + branch(level) * WORDS, combine<State>(before, total));
      T earlier = State{}.value;
      if (lane < branch(level)) earlier = seen[level].await(siblings[level] + lane * WORDS);
      before = combine<State>(prefix_in_warp<State, WARP>(earlier).total, before);
      is_last &= branch(level) == WARP - 1;
    }
    if (lane == 0) result = before;
  }
  __syncthreads();
  return result;
}
