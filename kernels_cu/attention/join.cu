// Combines the partial results that attention/decode.cu left. A block takes one query of one head.
#include "attention/partials.cuh"

extern "C" __global__ void KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  const Head head = head_at(p, blockIdx.x / u32(p.queries));
  for (int column = threadIdx.x; column < VALUE_DIM; column += blockDim.x) {
    const Partial whole = join(p.partials + blockIdx.x * p.splits * PARTIAL_SIZE, p.splits, column);
    head.store_mean(p, blockIdx.x % u32(p.queries), column, whole.sum, whole.peak, whole.total);
  }
}
