// Copies right-hand sides, with their rows exchanged as the pivots of an LU say, or the other way
// if it `undoes` them. A block writes ROWS rows of up to COLUMNS columns.
#include "linalg/exchanges.cuh"
#include "linalg/matrix.cuh"

constexpr int ROWS = Config::ROWS, COLUMNS = Config::COLUMNS, THREADS = Config::THREADS;
constexpr int CHUNK = 2048;  // pivots in shared memory at a time

extern "C" __global__ void __launch_bounds__(THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  __shared__ int pivots[CHUNK], sources[ROWS];
  const int thread = threadIdx.x, order = p.rows, chunks = ceil_div(order, CHUNK);
  i64 number = blockIdx.x;
  const i64 first_column = peel(number, ceil_div<i64>(p.columns, COLUMNS)) * COLUMNS;
  const int first_row = peel(number, ceil_div(order, ROWS)) * ROWS;

  // Find the source of each row. The pivots may be the user's, so they are checked.
  const auto given = p.pivots + number * p.pivots_strides[0];
  int source_row = first_row + thread;
  for (int turn = 0; turn < chunks; ++turn) {
    const int first = (p.undoes ? turn : chunks - 1 - turn) * CHUNK;
    const int count = min(CHUNK, order - first);
    __syncthreads();
    _Pragma("unroll 4") for (int k = thread; k < count; k += THREADS) {
      const i64 pivot = given[(first + k) * p.pivots_strides[1]];
      const bool is_valid = pivot >= 0 && pivot < order;
      if (!is_valid) report(p.failure, number, p.bad_pivot_code);
      pivots[k] = is_valid ? pivot : first + k;
    }
    __syncthreads();
    if (thread < ROWS) source_row = follow_row(source_row, pivots, first, count, !p.undoes);
  }
  if (thread < ROWS) sources[thread] = source_row;
  __syncthreads();

  const auto source = matrix_of(p.source, p.source_strides, number).from(0, first_column);
  const auto result = matrix_of(p.result, p.result_strides, number).from(first_row, first_column);
  const u32 columns = lesser<i64>(COLUMNS, p.columns - first_column);
  const u32 size = min(ROWS, order - first_row) * columns;
  for (u32 first = thread; first < size; first += 4 * THREADS) {
    Element values[4];
    UNROLL for (u32 i = 0, place = first; i < 4; ++i, place += THREADS)
      if (place < size) values[i] = source(sources[place / columns], place % columns);
    UNROLL for (u32 i = 0, place = first; i < 4; ++i, place += THREADS)
      if (place < size) result(place / columns, place % columns) = values[i];
  }
}
