// The product on Hopper. Each block stays on its SM and takes tile after tile. Producers keep a
// ring of stages filled, and two warpgroups of consumers multiply them with wgmma.
// The warpgroups take 64 rows each (GROUPS_M = 2), or the same 64 rows and every other step.
// The blocks of a cluster take tiles one below the other, or each a part of one tile's K.
#include "gemm/hopper/consumer.cuh"
#include "gemm/hopper/producer.cuh"

// Wide tiles need more registers than an even share, so the producers give up their own.
constexpr bool MOVES_REGISTERS = Config::THREADS >= CONSUMERS + PRODUCERS;
constexpr int ALL_REGISTERS = 65536 / Config::THREADS / 8 * 8 * Config::THREADS;
constexpr int PRODUCER_REGISTERS = Config::GATHERS_A || Config::GATHERS_B ? 56 : 40;
constexpr int CONSUMER_REGISTERS =
    (ALL_REGISTERS - (Config::THREADS - CONSUMERS) * PRODUCER_REGISTERS) / CONSUMERS;

extern "C" __global__ void __launch_bounds__(Config::THREADS, 1) CLUSTER_ATTRIBUTE
KERNEL_NAME(const __grid_constant__ Parameters p) {
  const Ring ring;
  // The shuffle tells the compiler that a whole warp takes the same branch.
  const int warp = __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0), producer = warp - CONSUMER_WARPS;
  if (elect_one()) {
    if (producer < 0) ring.init_barriers(warp);
    else if (Config::PRODUCTS == 1 && producer == 0)
      UNROLL for (int i = 0; i < USUAL_MAPS; ++i) prefetch_map(maps_of(p, 0)[i]);
  }
  // The first read of the parameters is slow. This test never holds, but keeps that read up here.
  const Work first = work_of_block(blockIdx.x / CLUSTER, p);
  if ((first.row | first.column | first.result_batch | first.k_end) < 0) return;
  if constexpr (SHARERS > 1) sync_cluster_relaxed();
  else __syncthreads();

  if (producer < 0) {
    if constexpr (MOVES_REGISTERS) claim_registers<CONSUMER_REGISTERS>();
    consume(p, first, ring, warp);
  } else {
    if constexpr (MOVES_REGISTERS) give_up_registers<PRODUCER_REGISTERS>();
    if constexpr (HAS_ALL_PRODUCERS) {
      if (producer <= PRODUCER_WARPS) Producer{p, ring, producer}.run(first);
    } else if (producer == 0 && elect_one()) {
      Producer{p, ring, 0}.run(first);
    }
  }
}
