// Repeats the row exchanges of one panel of an LU in all the other columns of the matrix.
//
// The panel has the `count` columns from `first` on, and `matrix` starts at its first row. A block
// takes 32 columns. Rows move only into the panel's top `count` rows or out of them, so it loads up
// to twice that many, and then stores them.
#include "linalg/exchanges.cuh"
#include "linalg/matrix.cuh"

constexpr int MOVES = 2 * Config::MAX_COUNT, WARPS = Config::THREADS / WARP;
static_assert(MOVES <= Config::THREADS);

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  __shared__ int pivots[Config::MAX_COUNT], sources[MOVES], destinations[MOVES];
  const int thread = threadIdx.x, count = p.count;
  i64 number = blockIdx.x;
  const i64 other_column =
      peel(number, ceil_div<i64>(p.columns - count, WARP)) * WARP + thread % WARP;
  const i64 column = other_column < p.first ? other_column : other_column + count;

  if (thread < count) pivots[thread] = p.pivots[number * p.pivots_stride + thread] - p.first;
  __syncthreads();
  if (thread < MOVES) {
    const int top_row = thread / 2;
    const bool arrives = thread % 2;
    const int other = top_row < count ? follow_row(top_row, pivots, 0, count, arrives) : top_row;
    // A row that leaves for another top row is already moved as that one's arrival.
    const bool moves = other != top_row && (arrives || other >= count);
    sources[thread] = !moves ? -1 : arrives ? other : top_row;
    destinations[thread] = arrives ? top_row : other;
  }
  __syncthreads();

  const auto matrix = matrix_of(p.matrix, p.matrix_strides, number);
  Element values[MOVES / WARPS];
  UNROLL for (int i = 0, move = thread / WARP; i < MOVES / WARPS; ++i, move += WARPS)
    if (sources[move] >= 0 && column < p.columns) values[i] = matrix(sources[move], column);
  __syncthreads();
  UNROLL for (int i = 0, move = thread / WARP; i < MOVES / WARPS; ++i, move += WARPS)
    if (sources[move] >= 0 && column < p.columns) matrix(destinations[move], column) = values[i];
}
