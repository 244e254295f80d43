// Combines the partial results of a split reduction. The threads along x share one result.
#include "common/partial.cuh"

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  const i64 result = i64(blockIdx.x) * blockDim.y + threadIdx.y;
  const auto* partials = reinterpret_cast<const Partial*>(p.partials);
  Partial partial = no_elements();
  if (result < p.results) {
    _Pragma("unroll 4") for (int split = threadIdx.x; split < p.splits; split += blockDim.x)
      partial = combine(partial, partials[result * p.splits + split]);
  }
  partial = combine_lanes(partial, blockDim.x);
  if (threadIdx.x == 0 && result < p.results) p.output[result] = result_of(partial, p.count);
}
