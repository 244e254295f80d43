// What the producer and the consumers share: the parameters, the ring, and the order of the tiles.
#pragma once
#include "gemm/hopper/store.cuh"
#include "tile/ring.cuh"

constexpr int STAGES = Config::STAGES, STAGE_BYTES = Usual::A::BYTES + Usual::B::BYTES;
constexpr int CLUSTER = Config::CLUSTER, CONSUMER_WARPS = 8, PRODUCER_WARPS = 4;
constexpr bool GATHERS_A = Config::GATHERS_A;
constexpr bool TAKE_TURNS = Config::GROUPS_M == 1, STORES_IN_BULK = Config::STORE_BOXES > 0;
constexpr int WARP_BYTES = STORE_BOX_BYTES * (STORES_IN_BULK ? Config::STORE_BOXES : 1);
static_assert(STORE_BOX_BYTES == SUBTILE_SIZE * sizeof(f32));
static_assert(!TAKE_TURNS || STAGES % 2 == 0, "a stage must always go to the same warpgroup");
static_assert(!Config::SCALES || Fallback::A::BYTES + Fallback::B::BYTES <= STAGE_BYTES);

constexpr int A_MAP = 0, B_MAP = !GATHERS_A;

// Shared memory is the stages, each warp's room for its results, the barriers, and with SCALES
// each stage's room for the exponents of a tile's rows and columns.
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
  DEVICE u8* exponents(u32 number) const {
    return memory + (filled(2 * STAGES) - address) + number * (TILE_M + TILE_N);
  }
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
