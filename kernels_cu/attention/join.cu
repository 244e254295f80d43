// Joins the splits of attention/decode.cu. A block takes a head.
#include "attention/problem.cuh"

extern "C" __global__ void KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  const Real* partials = p.partials + blockIdx.x * p.splits * PARTIAL_SIZE;
  Real peak = no_score();
  for (int split = threadIdx.x; split < p.splits; split += blockDim.x)
    peak = greater(peak, partials[split * PARTIAL_SIZE + VALUE_DIM]);
  peak = across_lanes(peak, blockDim.x, greater);
  for (int column = threadIdx.x; column < VALUE_DIM; column += blockDim.x) {
    Real sum = 0, total = 0;
    _Pragma("unroll 8") for (int split = 0; split < p.splits; ++split) {
      const Real* partial = partials + split * PARTIAL_SIZE;
      const Real weight = weigh(partial[VALUE_DIM], peak);
      sum = fma(partial[column], weight, sum);
      total = fma(partial[VALUE_DIM + 1], weight, total);
    }
    p.result[i64(blockIdx.x) * VALUE_DIM + column] = weighted_mean(sum, total);
  }
}
