// Finds x with L x = b, for the lower triangle L of `triangle` and each row b of `source`.
//
// A block finds 64 elements of one x. It multiplies its rows of L by the earlier elements as other
// blocks publish them, and then one warp substitutes through the block on the diagonal. The time is
// that of this chain, so the tiles of L are loaded before the elements that they wait for.
#include "common/across_lanes.cuh"
#include "common/published.cuh"
#include "linalg/tiles.cuh"

static_assert(TILE == 2 * WARP);
constexpr int WORDS = Published<Real>::WORDS;

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  alignas(16) __shared__ SharedTile diagonal_block;
  __shared__ Real earlier[2][TILE], row_sums[TILE];

  // `published` holds the ticket counter, and then the elements of every x.
  i64 own_tile = p.published ? take_ticket(p.published) : blockIdx.x;
  const i64 side = peel(own_tile, p.rows), matrix = peel(own_tile, p.batch);
  u64* const published = p.published + 1 + (matrix * p.rows + side) * p.columns * WORDS;
  const i64 first = own_tile * TILE;
  const int count = extent_in_tile(p.columns, own_tile);
  const auto own_rows = matrix_of(p.triangle, p.triangle_strides, matrix).from(first, 0);

  // Each lane of warp 0 will find two neighbouring elements.
  Real x[2] = {};
  Divisor divisors[2];
  const LoadedTile loaded(own_rows.from(0, first), count, count);
  UNROLL for (int i = 0; i < 2; ++i) {
    const int row = 2 * threadIdx.x + i;
    if (row < count) x[i] = matrix_of(p.source, p.source_strides, matrix)(side, first + row);
    const Real element = row < count && !p.has_unit_diagonal ? own_rows(row, first + row) : 1;
    if (element == 0) report(p.failure, matrix, SINGULAR);
    divisors[i] = Divisor::of(element);
  }
  loaded.store(diagonal_block);

  // Four lanes share a row, and sum its products with the earlier elements.
  const int row = threadIdx.x / 4, in_row = threadIdx.x % 4;
  Real total = 0;
  for (i64 tile = 0; tile < own_tile; ++tile) {
    Real coefficients[TILE / 4];
    UNROLL for (int k = 0; k < TILE / 4; ++k)
      coefficients[k] = row < count ? own_rows(row, tile * TILE + 4 * k + in_row) : 0;
    if (threadIdx.x < TILE)
      earlier[tile % 2][threadIdx.x] =
          Published<Real>{}.await(published + (tile * TILE + threadIdx.x) * WORDS);
    __syncthreads();
    Real sum = 0;
    UNROLL for (int k = 0; k < TILE / 4; ++k)
      sum = fma(coefficients[k], earlier[tile % 2][4 * k + in_row], sum);
    total += sum;
  }
  total = sum_across_lanes(total, 4);
  if (in_row == 0) row_sums[row] = total;
  __syncthreads();
  if (threadIdx.x >= WARP) return;

  // Substitute. At each turn every lane solves for its pair, and one lane's sums are complete.
  const int lane = threadIdx.x;
  const Real rests[] = {x[0] - row_sums[2 * lane], x[1] - row_sums[2 * lane + 1]};
  const Real between = diagonal_block[2 * lane + 1][2 * lane];
  Real sums[2] = {};
  _Pragma("unroll 4") for (int turn = 0; 2 * turn < count; ++turn) {
    const Vector<Real, 2> coefficients[] = {
        load_vector<2>(&diagonal_block[2 * lane][2 * turn]),
        load_vector<2>(&diagonal_block[2 * lane + 1][2 * turn])};
    x[0] = divisors[0].divide(rests[0] - sums[0]);
    x[1] = divisors[1].divide(rests[1] - fma(between, x[0], sums[1]));
    const Real found[] = {__shfl_sync(ALL_LANES, x[0], turn), __shfl_sync(ALL_LANES, x[1], turn)};
    if (lane > turn)
      UNROLL for (int i = 0; i < 2; ++i)
        sums[i] = fma(coefficients[i][1], found[1], fma(coefficients[i][0], found[0], sums[i]));
  }
  UNROLL for (int i = 0; i < 2; ++i) {
    const i64 place = first + 2 * lane + i;
    if (place >= p.columns) break;
    if (p.published) Published<Real>::write(published + place * WORDS, x[i]);
    matrix_of(p.result, p.result_strides, matrix)(side, place) = x[i];
  }
}
