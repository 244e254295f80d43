// The order of a block's work, which its producer and its consumers both follow.
#pragma once
#include "attention/backward/ranges.cuh"

// If FOR_KEYS, the resident tokens are keys and the streamed ones are queries. Otherwise it is the
// other way round. Resident tokens are the rows of a tile of scores, and streamed ones its columns.
constexpr bool FOR_KEYS = Config::FOR_KEYS;
constexpr int GROUPS = Config::GROUPS, TILE_M = 64 * GROUPS, TILE_N = Config::TILE_N;

// The queries that see any of a tile's keys, given a mask, and extended to whole streamed tiles.
// They are extended at the start, because padding at the end may hold NaN, which would send every
// key to plain arithmetic. The whole warp must call this.
DEVICE TokenRange queries_of_tile(const Parameters& p, Head head, int first_key, int length) {
  int first = int(p.queries), end = 0;
  NO_UNROLL for (int key = threadIdx.x % WARP; key < TILE_M; key += WARP) {
    const TokenRange queries = all_partners_of<true>(p, head, first_key + key, length);
    first = min(first, queries.first), end = max(end, queries.end);
  }
  first = across_lanes(first, WARP, [](int a, int b) { return min(a, b); });
  end = across_lanes(end, WARP, [](int a, int b) { return max(a, b); });
  // The shuffles tell the compiler that a loop over these queries does not diverge.
  first = __shfl_sync(ALL_LANES, first, 0), end = __shfl_sync(ALL_LANES, end, 0);
  return {end - max(ceil_div(end - first, TILE_N), 1) * TILE_N, end};
}

// A resident tile, and a cursor over the streamed tiles that it meets. There is always at least one
// of those, even if it is all hidden.
//
// Tiles of queries go forwards, for each of the heads that share the keys. Tiles of keys count back
// from the end of their range, so that nothing past the length is ever loaded.
struct Work {
  Head head;
  int first_row, length;
  int first_column, steps_left;
  TokenRange queries;

  DEVICE Work(const Parameters& p, Head head, int first_row)
      : head(head), first_row(first_row), length(head.length(p)) {
    if constexpr (Config::HAS_LENGTH) length = __shfl_sync(ALL_LANES, length, 0);  // it is uniform
    if constexpr (FOR_KEYS) {
      if constexpr (Config::HAS_MASK) queries = queries_of_tile(p, head, first_row, length);
      else queries = queries_of(p, first_row, first_row + TILE_M - 1, length);
      first_column = queries.first;
      steps_left = ceil_div(queries.end - queries.first, TILE_N) * int(p.heads_per_key_head);
    } else {
      const KeyRange keys = head.keys_of_tile<TILE_M>(p, first_row, length);
      first_column = keys.end - TILE_N;
      steps_left = ceil_div(keys.end - keys.first, TILE_N);
    }
    steps_left = max(steps_left, 1);
  }

  // Moves to the next streamed tile, and returns whether there is one.
  DEVICE bool advance() {
    if (--steps_left == 0) return false;
    first_column += FOR_KEYS ? TILE_N : -TILE_N;
    if (FOR_KEYS && first_column >= queries.end) first_column = queries.first, ++head.number;
    return true;
  }
};

// Calls `f` on each of this block's resident tiles. The whole warp must call this. A work item is
// one tile or, if `p.pairs`, a long and a short one.
template <class F> DEVICE void for_each_work(const Parameters& p, F f) {
  const u32 pairs = Config::CAUSAL ? p.pairs : 0;
  const u32 tiles = ceil_div<u32>(token_count<FOR_KEYS>(p), TILE_M);
  const u32 items_per_head = (tiles + pairs) >> pairs;
  NO_UNROLL for (u32 step = 0;; ++step) {
    const u32 item = blockIdx.x + (step >> pairs) * gridDim.x;
    if (item >= u32(p.work_items)) break;
    const u32 early = item % items_per_head, late = tiles - 1 - early;
    const bool is_second = step & pairs;
    if (is_second && early == late) continue;
    const Head head = head_at(p, item / items_per_head * (FOR_KEYS ? p.heads_per_key_head : 1));
    // The long tiles go first. In causal attention those are early keys, and late queries.
    if (takes_head(p, head)) f(Work(p, head, (is_second == FOR_KEYS ? late : early) * TILE_M));
  }
}
