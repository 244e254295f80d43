// What the producer and the consumers share: a ring each for q, k and v, and the order of the work.
#pragma once
#include "attention/operands.cuh"
#include "tile/ring.cuh"

constexpr int GROUPS = TILE_M / 64, CONSUMER_WARPS = 4 * GROUPS, PRODUCER_THREADS = 4 * WARP;
constexpr int QUERY_STAGES = Config::QUERY_STAGES, STAGES = Config::STAGES;
constexpr int KEYS_AT = QUERY_STAGES * QueryTile::BYTES;
constexpr int VALUES_AT = KEYS_AT + STAGES * KeyTile::BYTES;
constexpr int BARRIERS_AT = VALUES_AT + STAGES * ValueTile::BYTES;

// COUNT stages of the tile T, from byte AT on. Its barriers follow those of STAGES_BEFORE stages.
template <class T, int COUNT, int AT, int STAGES_BEFORE> struct Ring : RingCursor<COUNT> {
  u32 base;

  DEVICE explicit Ring(u32 base) : base(base) {}
  DEVICE u32 stage() const { return base + AT + this->slot * T::BYTES; }
  DEVICE u32 filled() const { return base + BARRIERS_AT + 16 * (STAGES_BEFORE + this->slot); }
  DEVICE u32 emptied() const { return filled() + 8; }

  DEVICE u32 await_emptied() const { return barrier_wait(emptied(), this->phase ^ 1), stage(); }
  DEVICE u32 await_filled() const { return barrier_wait(filled(), this->phase), stage(); }
  DEVICE void release() {
    if (threadIdx.x % WARP == 0) barrier_arrive(emptied());
    this->advance();
  }
};

struct Rings {
  u32 base = first_tile_address();
  Ring<QueryTile, QUERY_STAGES, 0, 0> q{base};
  Ring<KeyTile, STAGES, KEYS_AT, QUERY_STAGES> k{base};
  Ring<ValueTile, STAGES, VALUES_AT, QUERY_STAGES + STAGES> v{base};

  DEVICE void initialise() const {
    UNROLL for (int stage = 0; stage < QUERY_STAGES + 2 * STAGES; ++stage) {
      barrier_init(q.filled() + 16 * stage, Config::USES_TMA ? 1 : PRODUCER_THREADS);
      barrier_init(q.emptied() + 16 * stage, CONSUMER_WARPS);
    }
    publish_barriers();
  }
};

// A tile of queries, with the keys that it needs.
struct Work {
  Head head;
  int first_query, length;
  KeyRange keys;
};

// Calls `f` on each of this block's tiles of queries. The whole warp must call this.
// A turn is one tile or, if `p.pairs`, a late and an early one. In causal attention later tiles
// have more keys, so such pairs make all turns equally long.
template <class F> DEVICE void for_each_work(const Parameters& p, F f) {
  const u32 pairs = Config::CAUSAL ? p.pairs : 0, tiles = ceil_div<u32>(p.queries, TILE_M);
  const u32 turns_per_head = (tiles + pairs) >> pairs;
  NO_UNROLL for (u32 step = 0;; ++step) {
    const u32 turn = blockIdx.x + (step >> pairs) * gridDim.x;
    if (turn >= u32(p.turns)) break;
    const u32 early = turn % turns_per_head, late = tiles - 1 - early;
    if (step & pairs && early == late) continue;
    const Head head = head_at(p, turn / turns_per_head);
    const int first_query = (step & pairs ? early : late) * TILE_M, length = head.length(p);
    f(Work{head, first_query, length, head.keys_of_tile<TILE_M>(p, first_query, length)});
  }
}
