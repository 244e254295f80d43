// The first `columns` columns of a lower Cholesky factor, from the lower triangle of `source`.
// `mirror` is the transposed place in the result, whose part above the diagonal is set to zero.
#include "linalg/tile_dataflow.cuh"

extern "C" __global__ void __launch_bounds__(Config::THREADS, Config::BLOCKS_PER_SM)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  // The tiles on and below the diagonal are numbered down one column after the other.
  DataflowTile own(p, [&](i64 number, i64& down, i64& across) {
    const i64 height = ceil_div<i64>(p.rows, TILE);
    for (across = 0; number >= height - across; ++across) number -= height - across;
    down = across + number;
  });
  const auto factor = matrix_of(p.result, p.result_strides, own.matrix);
  const bool is_on_diagonal = own.down == own.across;
  if (!is_on_diagonal) {
    const auto mirror = matrix_of(p.mirror, p.mirror_strides, own.matrix);
    write_tile(mirror.from(own.down * TILE, own.across * TILE), own.rows, own.columns,
               [](int, int) { return Element(0); });
  }

  // Sum over the tiles to the left.
  RowProgress own_row = own.progress_of(p, own.down), diagonal_row = own.progress_of(p, own.across);
  for (i64 k = 0; k < own.across; ++k) {
    if (!is_on_diagonal) own_row.await(k + 1);
    diagonal_row.await(k + 1);
    own.add_step(factor, factor, k);
  }

  // Factor a tile on the diagonal, or solve with the factor above this tile.
  if (is_on_diagonal) {
    bool is_definite = true;
    own.finish_panels(own.tile, [&](int first) {
      is_definite &= factor_panel(own.tile, first, own.columns);
    });
    if (threadIdx.x == 0 && !is_definite) report(p.failure, own.matrix, INDEFINITE);
  } else {
    diagonal_row.await(own.across + 1);
    __syncthreads();
    own.load_triangle(factor, false);
    own.solve();
  }

  write_tile(factor.from(own.down * TILE, own.across * TILE), own.rows, own.columns,
             [&](int row, int column) {
               return is_on_diagonal && column > row ? 0 : own.tile[row][column];
             });
  if (p.progress) own_row.announce(own.across + 1);
}
