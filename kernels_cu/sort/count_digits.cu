// The first step of a radix pass over long rows: the counts, as [row, digit, tile].
#include "sort/keys.cuh"

constexpr int THREADS = Config::THREADS, ITEMS = Config::ITEMS;

extern "C" __global__ void __launch_bounds__(THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  __shared__ u32 counts[DIGITS];
  const i64 row = blockIdx.x / u32(p.tiles), tile = blockIdx.x % u32(p.tiles);
  const i64 first = tile * THREADS * ITEMS + threadIdx.x;
  const int left = p.length - first;
  Element values[ITEMS];
  UNROLL for (int i = 0; i < ITEMS; ++i)
    if (i * THREADS < left) values[i] = p.source[row * p.source_stride + first + i * THREADS];
  if (threadIdx.x < DIGITS) counts[threadIdx.x] = 0;
  __syncthreads();
  UNROLL for (int i = 0; i < ITEMS; ++i)
    if (i * THREADS < left) atomicAdd(&counts[digit_of(values[i], p.shift)], 1u);
  __syncthreads();
  if (threadIdx.x < DIGITS)
    p.counts[(row * DIGITS + threadIdx.x) * p.tiles + tile] = counts[threadIdx.x];
}
