// Packs the values, or the places, at which a mask is true. What does not fit is dropped.
#include "scan/prefix.cuh"

constexpr int RUNS = Config::RUNS, LEVELS = Config::LEVELS;
using Count = Config::Count;

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  const int lane = threadIdx.x % WARP;
  const i64 first = (i64(blockIdx.x) * Config::THREADS + threadIdx.x - lane) * RUNS + lane;
  const int left = lesser<i64>(p.length - first, 1 << 30);
  bool is_kept[RUNS];
  Config::Result values[RUNS];
  UNROLL for (int r = 0; r < RUNS; ++r) is_kept[r] = r * WARP < left && p.mask[first + r * WARP];
  Count count = 0;
  UNROLL for (int r = 0; r < RUNS; ++r) {
    if (is_kept[r])
      values[r] = Config::GIVES_PLACES ? cast<Config::Result>(first + r * WARP)
                                       : p.source[first + r * WARP];
    count += __popc(__ballot_sync(ALL_LANES, is_kept[r]));
  }

  auto [before, total] = prefix_of_warps<Sum<Count>, Config::THREADS / WARP>(count);
  if constexpr (LEVELS > 0)
    before += prefix_of_tiles<Sum<Count>, LEVELS + !LEVELS>(p.trees, blockIdx.x, gridDim.x, total);
  UNROLL for (int r = 0; r < RUNS; ++r) {
    const u32 kept = __ballot_sync(ALL_LANES, is_kept[r]);
    const Count place = before + __popc(kept & ((1u << lane) - 1));
    if (is_kept[r] && place < p.room) p.result[place] = values[r];
    before += __popc(kept);
  }
  // The last thread of all has now counted everything.
  const bool is_last = blockIdx.x == gridDim.x - 1 && threadIdx.x == Config::THREADS - 1;
  if (p.found && is_last) *p.found = before;
}
