// What the producer and the consumers share: the parameters, the ring, and the order of the tiles.
#pragma once
#include "gemm/hopper/store.cuh"
#include "ptx/barrier.cuh"
#include "ptx/shared_memory.cuh"

constexpr int STAGES = Config::STAGES, STAGE_BYTES = TileA::BYTES + TileB::BYTES;
constexpr int CLUSTER = Config::CLUSTER, CONSUMER_WARPS = 8, PRODUCER_WARPS = 4;
constexpr bool GATHERS_A = Config::GATHERS_A;
constexpr bool TAKE_TURNS = Config::GROUPS_M == 1, STORES_IN_BULK = Config::STORE_BOXES > 0;
constexpr int WARP_BYTES = STORE_BOX_BYTES * (STORES_IN_BULK ? Config::STORE_BOXES : 1);
static_assert(STORE_BOX_BYTES == SUBTILE_SIZE * sizeof(f32));
static_assert(!TAKE_TURNS || STAGES % 2 == 0, "a stage must always go to the same warpgroup");

constexpr int A_MAP = 0, B_MAP = !GATHERS_A, RESULT_MAP = B_MAP + 1;

// Shared memory is the stages, each warp's room for its results, then the barriers.
struct Ring {
  u8* memory;
  u32 address, slot = 0, phase = 0;

  DEVICE Ring() {
    // The swizzle repeats every 1024 bytes. After a shuffle, the compiler keeps the address in a
    // register instead of asking the hardware for it at every step.
    address = __shfl_sync(ALL_LANES, (shared_address(dynamic_shared()) + 1023) & ~1023u, 0);
    memory = at_shared_address(address);
  }
  DEVICE f32* subtile(int warp) const {
    return reinterpret_cast<f32*>(memory + STAGES * STAGE_BYTES + warp * WARP_BYTES);
  }
  DEVICE u32 filled(u32 number) const {
    return address + STAGES * STAGE_BYTES + CONSUMER_WARPS * WARP_BYTES + 8 * number;
  }
  DEVICE u32 emptied(u32 number) const { return filled(STAGES + number); }
  DEVICE void advance() {
    if (++slot == STAGES) slot = 0, phase ^= 1;
  }
  DEVICE void skip(u32 steps) {
    phase ^= (slot + steps) / STAGES % 2;
    slot = (slot + steps) % STAGES;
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
