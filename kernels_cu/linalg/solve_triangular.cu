// Finds X with X Lᵀ = source, for the lower triangle L of `triangle`. Each row of `source` is one
// right-hand side.
#include "linalg/tile_dataflow.cuh"

extern "C" __global__ void __launch_bounds__(Config::THREADS, Config::BLOCKS_PER_SM)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  DataflowTile own(p, [&](i64 number, i64& down, i64& across) {
    down = peel(number, ceil_div<i64>(p.rows, TILE));
    across = number;
  });
  const auto triangle = matrix_of(p.triangle, p.triangle_strides, own.matrix);
  const auto x = matrix_of(p.result, p.result_strides, own.matrix);

  RowProgress own_row = own.progress_of(p, own.down);
  for (i64 k = 0; k < own.across; ++k) {
    own_row.await(k + 1);
    own.add_step(x, triangle, k);
  }

  __syncthreads();  // the last step has read its operands
  const bool has_zero = own.load_triangle(triangle, p.has_unit_diagonal);
  if (has_zero && own.down == 0) report(p.failure, own.matrix, SINGULAR);
  own.solve();

  write_tile(x.from(own.down * TILE, own.across * TILE), own.rows, own.columns,
             [&](int row, int column) { return own.tile[row][column]; });
  if (p.progress) own_row.announce(own.across + 1);
}
