// The product on Hopper: a persistent kernel with specialised warps. Each block stays on its SM and
// takes tile after tile. Producer warps keep a ring of stages in shared memory filled, and two
// warpgroups of consumers multiply them with wgmma.
// With GROUPS_M = 2 the warpgroups take 64 rows each. With 1 they take the same 64 rows, and
// alternate steps of K. The blocks of a cluster either take tiles one below the other and multicast
// B (SHARERS), or each take a part of one tile's K (K_PARTS).
//
// Read the parts in gemm/hopper/ in this order:
//   format, ring                   what a stage holds, and the barriers around it
//   producer, gather, split_b      filling a stage
//   consumer, multiplier           a tile from start to end, and its main loop
//   core, fragments                the products of one step, and splitting A in registers
//   partial_sums, store            adding up the parts of K, and storing through TMA
//   scales                         what the scaled route adds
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
  // Set up the barriers, and prefetch the tensor maps.
  if (elect_one()) {
    if (producer < 0) ring.init_barriers(warp);
    else if (Config::PRODUCTS == 1 && producer == 0)
      UNROLL for (int i = 0; i < USUAL_MAPS; ++i) prefetch_map(maps_of(p, 0)[i]);
  }
  // The first read of the parameters is slow, so it should overlap the setup. This test never
  // holds, but it keeps the compiler from moving that read further down.
  const Work first = work_of_block(blockIdx.x / CLUSTER, p);
  if ((first.row | first.column | first.result_batch | first.k_end) < 0) return;
  if constexpr (SHARERS > 1) sync_cluster_relaxed();
  else __syncthreads();

  // From here on, each warp is a consumer or a producer.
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
