// The last step of a radix pass over long rows. `ends` are the running totals of the counts.
#include "sort/tile.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, 2)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  __shared__ int moved_by[DIGITS];
  const i64 row = blockIdx.x / u32(p.tiles), number = blockIdx.x % u32(p.tiles);
  const i64 first = number * TILE, entry = threadIdx.x * p.tiles + number;
  const int start = threadIdx.x < DIGITS && entry ? p.ends[row * DIGITS * p.tiles + entry - 1] : 0;
  SortTile tile = {int(lesser<i64>(p.length - first, TILE))};
  tile.load(p.source + row * p.source_stride + first, [&](int at) {
    return Config::IS_FIRST_PASS ? u32(first + at) : p.old_places[row * p.length + first + at];
  });
  tile.sort_by_digit(p.shift);
  if (threadIdx.x < DIGITS) moved_by[threadIdx.x] = start - tile.starts[threadIdx.x];
  __syncthreads();
  tile.store(p, [&](int rank) {
    return row * p.length + (rank + moved_by[digit_of(tile.sorted[rank], p.shift)]);
  });
}
