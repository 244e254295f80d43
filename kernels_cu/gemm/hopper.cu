// The product on Hopper. Each block stays on its SM and takes tile after tile. One thread keeps a
// ring of stages filled through TMA, and two warpgroups multiply them with wgmma.
// The warpgroups take 64 rows each (GROUPS_M = 2), or the same 64 rows and every other step.
// The blocks of a cluster take tiles one below the other, and share their loads of B.
#include "gemm/hopper/consumer.cuh"
#include "gemm/hopper/producer.cuh"
#include "ptx/cluster.cuh"

// Wide tiles need more registers than an even share, so the producer's warpgroup gives up its own.
extern "C" __global__ void __launch_bounds__(Config::THREADS, 1) CLUSTER_ATTRIBUTE
KERNEL_NAME(const __grid_constant__ Parameters p) {
  constexpr bool MOVES_REGISTERS = Config::THREADS == (CONSUMER_WARPS + PRODUCER_WARPS) * WARP;
  let_next_kernel_start();
  const Ring ring;
  // The shuffle tells the compiler that a whole warp takes the same branch.
  const int warp = __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0);
  if (warp == 0 && elect_one()) {
    UNROLL for (int slot = 0; slot < STAGES; ++slot) {
      barrier_init(ring.filled(slot), 1 + GATHERS_A * PRODUCER_WARPS * WARP);
      barrier_init(ring.emptied(slot), 4 * Config::GROUPS_M * CLUSTER);
    }
    publish_barriers();
  } else if (Config::PRODUCTS == 1 && warp == CONSUMER_WARPS && elect_one()) {
    UNROLL for (const TensorMap& map : p.maps[0].of) prefetch_map(map);
  }
  if constexpr (CLUSTER > 1) await_published_barriers();
  else __syncthreads();

  if (warp >= CONSUMER_WARPS) {
    if constexpr (MOVES_REGISTERS) give_up_registers<GATHERS_A ? 56 : 40>();
    if constexpr (GATHERS_A)
      produce(p, ring,
              Config::SCALES ? warp == CONSUMER_WARPS : threadIdx.x == CONSUMER_WARPS * WARP);
    else if (warp == CONSUMER_WARPS && (Config::SCALES || elect_one())) produce(p, ring, true);
  } else {
    if constexpr (MOVES_REGISTERS) claim_registers<GATHERS_A ? 224 : 232>();
    consume(p, ring, warp);
  }
}
