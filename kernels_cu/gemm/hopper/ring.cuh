// What the producers and the consumers share: the ring, its barriers, and the order of the tiles.
#pragma once
#include "gemm/hopper/store.cuh"
#include "tile/ring.cuh"

constexpr int STAGES = Config::STAGES, CONSUMER_WARPS = 8, PRODUCER_WARPS = 4;
constexpr int CONSUMERS = CONSUMER_WARPS * WARP, PRODUCERS = PRODUCER_WARPS * WARP;
constexpr bool TAKE_TURNS = Config::GROUPS_M == 1, STORES_IN_BULK = Config::STORE_BOXES > 0;
constexpr int WARP_BYTES = STORE_BOX_BYTES * (STORES_IN_BULK ? Config::STORE_BOXES : 1);
static_assert(STORE_BOX_BYTES == SUBTILE_SIZE * sizeof(f32));
static_assert(!TAKE_TURNS || STAGES % 2 == 0, "a stage must always go to the same warpgroup");

// The numbers of the named barriers. Exchanging sums takes one for each pair of warps, and
// ping-pong takes one for each warp.
constexpr int EXCHANGE_BARRIERS = 1, PING_PONG_BARRIERS = 5;
constexpr int ALL_PRODUCERS_BARRIER = 13, ALL_CONSUMERS_BARRIER = 14;

// The arrivals that mark a stage as filled: one for TMA, one from each producer thread if A is
// gathered, and another from each if B is split.
template <class F> constexpr int ARRIVALS = 1 + (F::GATHERS_A + F::SPLITS_B) * PRODUCERS;
constexpr int FILLED_ARRIVALS = ARRIVALS<Either<Config::SCALES, Fallback, Usual>>;

// Usually one lane releases a stage for its whole warp. If a gather will overwrite what the lanes
// have read, each lane releases it, since compute-sanitizer can follow only that ordering.
constexpr bool LANES_RELEASE = Config::GATHERS_A || (Config::SCALES && Config::GATHERS_B);
constexpr int OWN_RELEASES = LANES_RELEASE ? WARP : 1;

// A product's tensor maps are those of A, B and the result, and then the fallback's A and B. An
// operand that is gathered has none, nor has a result that TMA does not store.
constexpr int USUAL_MAPS = !Usual::GATHERS_A + !Usual::GATHERS_B + STORES_IN_BULK;
constexpr int RESULT_MAP = USUAL_MAPS - 1, FIRST_FALLBACK_MAP = USUAL_MAPS;

template <class P> DEVICE const TensorMap* maps_of(const P& p, int product) {
  if constexpr (USUAL_MAPS > 0) return p.maps[product].of;
  else return nullptr;
}

// The layout of shared memory: the stages, each consumer warp's epilogue buffer, the mbarriers, and
// with SCALES the exponents of a tile's rows and columns.
struct Ring : RingCursor<STAGES> {
  u32 address = first_tile_address();
  u8* memory = at_shared_address(address);

  DEVICE f32* subtile(int warp) const {
    return reinterpret_cast<f32*>(memory + STAGES * STAGE_BYTES + warp * WARP_BYTES);
  }
  DEVICE u32 filled(u32 number) const {
    return address + STAGES * STAGE_BYTES + CONSUMER_WARPS * WARP_BYTES + 8 * number;
  }
  DEVICE u32 emptied(u32 number) const { return filled(STAGES + number); }
  DEVICE u32 whole_b_landed(u32 number) const { return filled(2 * STAGES + number); }
  DEVICE u32 exponents_sent() const { return filled(3 * STAGES); }
  DEVICE u32 exponents_read() const { return filled(3 * STAGES + 1); }
  DEVICE u8* exponents() const { return memory + (filled(3 * STAGES + 2) - address); }

  // One thread of each consumer warp calls this, and initialises a share of the barriers.
  DEVICE void init_barriers(int warp) const {
    UNROLL for (int first = 0; first < STAGES; first += CONSUMER_WARPS) {
      const int slot = first + warp;
      if (slot >= STAGES) break;
      barrier_init(filled(slot), FILLED_ARRIVALS);
      barrier_init(emptied(slot), 4 * Config::GROUPS_M * (OWN_RELEASES + SHARERS - 1));
      if constexpr (Usual::SPLITS_B || Config::SCALES)
        barrier_init(whole_b_landed(slot), Config::GATHERS_B ? PRODUCERS : 1);
    }
    if (Config::SCALES && warp == CONSUMER_WARPS - 1)
      barrier_init(exponents_sent(), WARP), barrier_init(exponents_read(), CONSUMERS);
    publish_barriers();
  }
};

// This block's part of the cluster's tile `number`.
DEVICE Work work_of_block(u32 number, const Parameters& p) {
  Work work = tile_at<TILE_M * SHARERS, TILE_N>(number, p);
  work.row += blockIdx.x % SHARERS * TILE_M;
  if constexpr (K_PARTS > 1) {
    const u32 length = ceil_div<u32>(p.sizes.k, K_PARTS * Usual::STEP_K) * Usual::STEP_K;
    work.k_begin = blockIdx.x % K_PARTS * length;
    work.k_end = lesser<u32>(work.k_begin + length, p.sizes.k);
  }
  return work;
}

// Calls `f` on each of the block's tiles, of which `work` is the first. With K_PARTS it has only
// one.
template <class F> DEVICE void for_each_tile(const Parameters& p, Work work, F f) {
  await_previous_kernel();
  for (u32 number = blockIdx.x / CLUSTER;; work = work_of_block(number, p)) {
    f(work);
    if (K_PARTS > 1 || (number += gridDim.x / CLUSTER) >= u32(p.order.count)) break;
  }
}
