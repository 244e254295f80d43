// What the producer and the consumers share: the parameters, the ring, and the order of the tiles.
#pragma once
#include "gemm/hopper/store.cuh"
#include "tile/ring.cuh"

constexpr int STAGES = Config::STAGES, STAGE_BYTES = TileA::BYTES + TileB::BYTES;
constexpr int CLUSTER = Config::CLUSTER, CONSUMER_WARPS = 8, PRODUCER_WARPS = 4;
constexpr bool GATHERS_A = Config::GATHERS_A;
constexpr bool TAKE_TURNS = Config::GROUPS_M == 1, STORES_IN_BULK = Config::STORE_BOXES > 0;
constexpr int WARP_BYTES = STORE_BOX_BYTES * (STORES_IN_BULK ? Config::STORE_BOXES : 1);
static_assert(STORE_BOX_BYTES == SUBTILE_SIZE * sizeof(f32));
static_assert(!TAKE_TURNS || STAGES % 2 == 0, "a stage must always go to the same warpgroup");

constexpr int A_MAP = 0, B_MAP = !GATHERS_A, RESULT_MAP = B_MAP + 1;

// Shared memory is the stages, each warp's room for its results, then the barriers.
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
};

template <class F> DEVICE void for_each_tile(const Sizes& sizes, F f) {
  const Tiling<TILE_M * CLUSTER, TILE_N> tiling(sizes);
  u32 number = blockIdx.x / CLUSTER;
  Work work = tiling.work(number, sizes);
  await_previous_kernel(work);
  while (true) {
    work.row += blockIdx.x % CLUSTER * TILE_M;
    f(work);
    if ((number += gridDim.x / CLUSTER) >= tiling.count) break;
    work = tiling.work(number, sizes);
  }
}
