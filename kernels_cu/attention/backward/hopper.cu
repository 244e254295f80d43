// The main kernel of the backward pass on Hopper, which gives either dq, or dk and dv. It is
// persistent, with specialised warps. A block keeps a tile of one side's tokens resident in shared
// memory, while a producer streams the other side's past it. Each consumer warpgroup sums the
// gradients of 64 resident tokens in its registers.
#include "attention/backward/consumer.cuh"
#include "attention/backward/producer.cuh"

constexpr int THREADS = (CONSUMER_WARPS + 4) * WARP;
// Joining a mask's ranges takes the producer more registers. Consumers of wide 16-bit heads have
// none to spare.
constexpr bool PRODUCER_NEEDS_MORE =
    Config::HAS_MASK && (IS_SCALED || (KEY_DIM <= BOX && VALUE_DIM <= BOX));
constexpr int PRODUCER_REGISTERS = PRODUCER_NEEDS_MORE ? 40 : GROUPS == 3 ? 32 : 24;
constexpr int CONSUMER_REGISTERS =
    (65536 / THREADS / 8 * 8 * (GROUPS + 1) - PRODUCER_REGISTERS) / GROUPS / 8 * 8;

extern "C" __global__ void __launch_bounds__(THREADS, 1)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  const Rings rings;
  // The shuffle tells the compiler that a whole warp takes the same branch.
  const int warp = __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0);
  // Set up the barriers, and prefetch the tensor maps.
  if (warp == 0 && elect_one()) {
    rings.resident.initialise(), rings.streamed.initialise();
    publish_barriers();
  } else if (warp == CONSUMER_WARPS && elect_one()) {
    UNROLL for (const TensorMap& map : p.maps) prefetch_map(map);
  }
  __syncthreads();
  await_previous_kernel();

  // From here on, each warp is a producer or a consumer. The producers hand over spare registers.
  if (warp >= CONSUMER_WARPS) {
    if constexpr (GROUPS > 1) give_up_registers<PRODUCER_REGISTERS>();
    if (warp == CONSUMER_WARPS) {
      produce(p, rings);
      let_next_kernel_start();  // no sooner, since its blocks would crowd onto the idle SMs
    }
  } else {
    if constexpr (GROUPS > 1) claim_registers<CONSUMER_REGISTERS>();
    consume(p, rings, warp);
  }
}
