// result = source - a times the transpose of b, for the updates within a factorisation that are
// too small to repay the start of a tensor-core product. With a depth of 0 it only copies. If it
// CONJUGATES, it takes the conjugate transpose of b.
#include "linalg/tiles.cuh"

extern "C" __global__ void __launch_bounds__(Config::THREADS, Config::BLOCKS_PER_SM)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  SharedTile &tile = shared_tiles()[0], &left = shared_tiles()[1], &right = shared_tiles()[2];
  i64 number = blockIdx.x;
  const i64 across = peel(number, ceil_div<i64>(p.columns, TILE));
  const i64 down = peel(number, ceil_div<i64>(p.rows, TILE));
  const int rows = extent_in_tile(p.rows, down), columns = extent_in_tile(p.columns, across);
  const auto a = matrix_of(p.a, p.a_strides, number), b = matrix_of(p.b, p.b_strides, number);

  const auto source = matrix_of(p.source, p.source_strides, number);
  LoadedTile(source.from(down * TILE, across * TILE), rows, columns).store(tile);

  TileSums sums;
  for (i64 step = 0; step * TILE < p.depth; ++step) {
    const int depth = extent_in_tile(p.depth, step);
    const LoadedTile of_a(a.from(down * TILE, step * TILE), rows, depth);
    const LoadedTile of_b(b.from(across * TILE, step * TILE), columns, depth);
    __syncthreads();  // the previous step has read its operands
    of_a.store(left), of_b.store(right);
    __syncthreads();
    sums.add_product(left, right, 0, ceil_div(depth, 8) * 8);
  }
  if (p.depth) sums.subtract_from(tile);
  __syncthreads();

  const auto result = matrix_of(p.result, p.result_strides, number);
  write_tile(result.from(down * TILE, across * TILE), rows, columns,
             [&](int row, int column) { return tile[row][column]; });
}
