// Sorts rows that fit in a block's shared memory, by radix.
#include "sort/tile.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  SortTile tile = {int(p.length)};
  tile.load(p.source + blockIdx.x * p.source_stride, [](int at) { return at; });
  NO_UNROLL for (int shift = 0;;) {
    tile.sort_by_digit(shift);
    if ((shift += DIGIT_BITS) >= p.bits) break;
    tile.load(tile.sorted, [&](int at) { return tile.sorted_places[at]; });
  }
  tile.store(p, [&](int rank) { return blockIdx.x * p.length + rank; });
}
