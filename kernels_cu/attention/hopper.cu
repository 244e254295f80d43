// Attention on Hopper: a persistent kernel with specialised warps. Each block takes one tile of
// queries after another. A producer keeps rings of q, k and v in shared memory filled, and each
// consumer warpgroup computes 64 of the tile's queries.
#include "attention/hopper/consumer.cuh"
#include "attention/hopper/producer.cuh"

constexpr int THREADS = CONSUMER_WARPS * WARP + PRODUCER_THREADS;
constexpr int PRODUCER_REGISTERS = !Config::USES_TMA ? 72 : GROUPS == 3 ? 32 : 40;
constexpr int CONSUMER_REGISTERS =
    (65536 / THREADS / 8 * 8 * (GROUPS + 1) - PRODUCER_REGISTERS) / GROUPS / 8 * 8;

template <class P> DEVICE void prefetch_maps(const P& p) {
  if constexpr (Config::USES_TMA) UNROLL for (const TensorMap& map : p.maps) prefetch_map(map);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  const Rings rings;
  // The shuffle tells the compiler that a whole warp takes the same branch.
  const int warp = __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0);
  // Set up the barriers, and prefetch the tensor maps.
  if (warp == 0 && elect_one()) rings.initialise();
  else if (warp == CONSUMER_WARPS && elect_one()) prefetch_maps(p);
  __syncthreads();
  await_previous_kernel();

  // From here on, each warp is a producer or a consumer. The producers hand over spare registers.
  if (warp >= CONSUMER_WARPS) {
    if constexpr (GROUPS > 1) give_up_registers<PRODUCER_REGISTERS>();
    if (!Config::USES_TMA || warp == CONSUMER_WARPS) {
      produce(p, rings);
      let_next_kernel_start();  // no sooner, since its blocks would crowd onto the idle SMs
    }
  } else {
    if constexpr (GROUPS > 1) claim_registers<CONSUMER_REGISTERS>();
    Consumer{rings, warp}.consume(p);
  }
}
