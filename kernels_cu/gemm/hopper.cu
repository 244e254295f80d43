// The product on Hopper. Each block stays on its SM and takes tile after tile. Producers keep a
// ring of stages filled, and two warpgroups of consumers multiply them with wgmma.
// The warpgroups take 64 rows each (GROUPS_M = 2), or the same 64 rows and every other step.
// The blocks of a cluster take tiles one below the other, or each a part of one tile's K.
#include "gemm/hopper/consumer.cuh"
#include "gemm/hopper/producer.cuh"

// Wide tiles need more registers than an even share, so the producers give up their own.
extern "C" __global__ void __launch_bounds__(Config::THREADS, 1) CLUSTER_ATTRIBUTE
KERNEL_NAME(const __grid_constant__ Parameters p) {
  constexpr bool MOVES_REGISTERS = Config::THREADS == CONSUMERS + PRODUCERS;
  constexpr int REGISTERS = 168, SPARED = REGISTERS - Config::PRODUCER_REGISTERS;
  let_next_kernel_start();
  const Ring ring;
  // The shuffle tells the compiler that a whole warp takes the same branch.
  const int warp = __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0);
  if (warp == 0 && elect_one()) ring.init_barriers();
  else if (Config::PRODUCTS == 1 && warp == CONSUMER_WARPS && elect_one())
    UNROLL for (int i = 0; i < USUAL_MAPS; ++i) prefetch_map(maps_of(p, 0)[i]);
  if constexpr (SHARERS > 1) sync_cluster_relaxed();
  else __syncthreads();

  if (warp >= CONSUMER_WARPS) {
    if constexpr (MOVES_REGISTERS) give_up_registers<REGISTERS - SPARED>();
    if constexpr (HAS_ALL_PRODUCERS) Producer{p, ring, warp - CONSUMER_WARPS}.run();
    else if (warp == CONSUMER_WARPS && elect_one()) Producer{p, ring, 0}.run();
  } else {
    if constexpr (MOVES_REGISTERS) claim_registers<REGISTERS + SPARED / 2>();
    consume(p, ring, warp);
  }
}
