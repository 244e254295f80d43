// One stable pass of a radix sort over a tile, from registers into shared memory.
#pragma once
#include "ptx/shared_memory.cuh"
#include "scan/prefix.cuh"
#include "sort/keys.cuh"

constexpr int THREADS = Config::THREADS, WARPS = THREADS / WARP;
constexpr int ITEMS = Config::ITEMS, TILE = THREADS * ITEMS;

// The lanes whose digit is this lane's.
DEVICE u32 lanes_with(u32 digit) {
  u32 lanes = ALL_LANES;
  UNROLL for (int bit = 0; bit < DIGIT_BITS; ++bit) {
    const bool is_set = digit >> bit & 1;
    lanes &= __ballot_sync(ALL_LANES, is_set) ^ (is_set ? 0 : ALL_LANES);
  }
  return lanes;
}

struct SortTile {
  int count;  // the rest is padding, which has the last digit and so stays at the end
  Element* sorted = reinterpret_cast<Element*>(dynamic_shared());
  u32* starts = reinterpret_cast<u32*>(sorted + TILE);  // for each warp and digit
  u32* sorted_places = starts + WARPS * DIGITS;
  Element values[ITEMS];
  u32 places[ITEMS];

  DEVICE static int position(int i) {
    return (threadIdx.x / WARP * ITEMS + i) * WARP + threadIdx.x % WARP;
  }

  template <class F> DEVICE void load(const Element* from, F place_at) {
    UNROLL for (int i = 0; i < ITEMS; ++i) {
      const bool exists = position(i) < count;
      values[i] = exists ? from[position(i)] : Element{};
      if constexpr (Config::GIVES_PLACES) places[i] = exists ? place_at(position(i)) : 0;
    }
  }

  // Afterwards, the first warp's `starts` tell where each digit begins in `sorted`.
  DEVICE void sort_by_digit(int shift) {
    const u32 lane = threadIdx.x % WARP;
    u32* own = starts + threadIdx.x / WARP * DIGITS;
    UNROLL for (int digit = lane; digit < DIGITS; digit += WARP) own[digit] = 0;
    u32 ranks[ITEMS];  // each above its digit
    UNROLL for (int i = 0; i < ITEMS; ++i) {
      const u32 digit = position(i) < count ? digit_of(values[i], shift) : DIGITS - 1;
      const u32 peers = lanes_with(digit), ahead = __popc(peers & ((1u << lane) - 1));
      __syncwarp();
      const u32 earlier = own[digit];
      __syncwarp();
      if (ahead == 0) own[digit] = earlier + __popc(peers);
      ranks[i] = (earlier + ahead) << DIGIT_BITS | digit;
    }
    __syncthreads();
    turn_counts_into_starts();
    __syncthreads();
    UNROLL for (int i = 0; i < ITEMS; ++i) {
      const u32 rank = own[ranks[i] % DIGITS] + ranks[i] / DIGITS;
      sorted[rank] = values[i];
      if constexpr (Config::GIVES_PLACES) sorted_places[rank] = places[i];
    }
    __syncthreads();
  }

  DEVICE void turn_counts_into_starts() {
    constexpr int EACH = ceil_div(DIGITS, THREADS);
    const auto for_each_count = [&](auto f) {
      if (threadIdx.x < DIGITS)
        UNROLL for (int i = 0; i < EACH * WARPS; ++i)
          f(starts[i % WARPS * DIGITS + threadIdx.x * EACH + i / WARPS]);
    };
    u32 total = 0;
    for_each_count([&](u32 found) { total += found; });
    const auto lanes = prefix_in_warp<Sum<u32>, WARP>(total);
    u32 start = prefix_of_warps<Sum<u32>, WARPS>(lanes.total).before + lanes.before;
    for_each_count([&](u32& entry) {
      const u32 found = entry;
      entry = start;
      start += found;
    });
  }

  template <class F> DEVICE void store(const Parameters& p, F destination) const {
    UNROLL for (int i = 0; i < ITEMS; ++i) {
      const int rank = i * THREADS + threadIdx.x;
      if (rank >= count) break;
      const i64 to = destination(rank);
      if constexpr (Config::GIVES_VALUES) p.values[to] = sorted[rank];
      if constexpr (Config::GIVES_PLACES) p.places[to] = sorted_places[rank];
    }
  }
};
