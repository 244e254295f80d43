// LU with partial pivoting of a tall panel, by one block or by one cluster of blocks.
//
// Each block keeps a share of the rows in its shared memory, or in `spill` if they do not fit. Rows
// stay where they are until the end: an exchange only changes the position noted for each. This is
// Crout's order, in which step k computes column k of L and row k of U, and nothing else:
//
//   1. Each row subtracts its dot product with column k of U from its element k.
//   2. The largest of those elements is the pivot. In a cluster, each block sends its best row to
//      all the others, so that one barrier is enough to give all of them the winner.
//   3. The other rows divide by the pivot, and each block computes row k of U for itself.
#include "linalg/pivot_search.cuh"
#include "ptx/cluster.cuh"
#include "ptx/shared_memory.cuh"

constexpr int CLUSTER = Config::CLUSTER, MAX_COLUMNS = Config::MAX_COLUMNS;

// The dot product of the first `count` elements. Both rows are padded to whole vectors.
DEVICE Element dot(const Element* a, const Element* b, int count) {
  Element sums[2] = {};
  int k = 0;
  _Pragma("unroll 2") for (; k + VECTOR < count; k += VECTOR) {
    const auto left = load_vector<VECTOR>(a + k), right = load_vector<VECTOR>(b + k);
    UNROLL for (int e = 0; e < VECTOR; ++e) sums[e % 2] = fma(left[e], right[e], sums[e % 2]);
  }
  const auto left = load_vector<VECTOR>(a + k), right = load_vector<VECTOR>(b + k);
  UNROLL for (int e = 0; e < VECTOR; ++e)
    if (k + e < count) sums[e % 2] = fma(left[e], right[e], sums[e % 2]);
  return sums[0] + sums[1];
}

extern "C" __global__ void CLUSTER_ATTRIBUTE __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  __shared__ Candidate of_warps[WARP], of_blocks[2][CLUSTER];
  // The emulator cannot load a kernel whose static shared array has a type with constructors.
  alignas(16) __shared__ Real best_parts[2 * CLUSTER * MAX_COLUMNS * (1 + IS_COMPLEX)];
  const auto best_rows = reinterpret_cast<Element(*)[CLUSTER][MAX_COLUMNS]>(best_parts);
  __shared__ int pivots[MAX_COLUMNS];
  const int thread = threadIdx.x, threads = blockDim.x, lane = thread % WARP, warp = thread / WARP;
  const int columns = p.columns, pitch = p.pitch, rank = blockIdx.x % CLUSTER;
  const i64 matrix = blockIdx.x / CLUSTER;
  const int share = p.rows_per_block, first_row = rank * share;
  const int rows = max(0, min(share, int(p.rows) - first_row));

  // U is kept transposed, so that its columns can be read as vectors. An int follows each row.
  Element* const u_columns = reinterpret_cast<Element*>(dynamic_shared());
  Element* const panel =
      Config::SPILLS ? p.spill + blockIdx.x * p.spill_per_block : u_columns + columns * pitch;
  const auto row_at = [&](int row) {
    return panel + Either<Config::SPILLS, i64, int>(row) * pitch;
  };
  int* const positions = reinterpret_cast<int*>(row_at(share));

  // Load the rows. Several loads of a thread are in flight together.
  const int own_column = thread % columns, rows_at_once = threads / columns;
  const int own_first = thread < rows_at_once * columns ? thread / columns : rows;
  const auto source = matrix_of(p.source, p.source_strides, matrix).from(first_row, own_column);
  for (int row = own_first; row < rows; row += 8 * rows_at_once) {
    Element values[8];
    UNROLL for (int i = 0; i < 8; ++i)
      if (row + i * rows_at_once < rows) values[i] = source(row + i * rows_at_once, 0);
    UNROLL for (int i = 0; i < 8; ++i)
      if (row + i * rows_at_once < rows) row_at(row + i * rows_at_once)[own_column] = values[i];
  }
  for (int row = thread; row < rows; row += threads) positions[row] = first_row + row;
  if constexpr (CLUSTER > 1) sync_cluster();  // a block must have started before others write to it
  else __syncthreads();

  NO_UNROLL for (int k = 0; k < columns; ++k) {
    // 1. Bring column k up to date.
    Candidate best{};
    NO_UNROLL for (int row = thread; row < rows; row += threads) {
      const int position = positions[row];
      if (position < k) continue;
      Element* const values = row_at(row);
      const Element value = values[k] - dot(values, u_columns + k * pitch, k);
      values[k] = value;
      const Candidate candidate = Candidate::of(value, position, row);
      if (candidate.beats(best)) best = candidate;
    }

    // 2. Find the pivot.
    if (lane == best_lane(best)) of_warps[warp] = best;
    __syncthreads();
    best = of_warps[best_of(of_warps, threads / WARP)];
    const Element* pivot_row = row_at(best.row);
    if constexpr (CLUSTER > 1) {
      // Steps take turns at two buffers, since a quick block may be one step ahead of a slow one.
      if (warp < CLUSTER) {
        Element* const to = in_block(best_rows[k % 2][rank], warp);
        for (int column = lane; column < columns; column += WARP) to[column] = pivot_row[column];
        if (lane == 0) *in_block(&of_blocks[k % 2][rank], warp) = best;
      }
      sync_cluster();
      const int winner = best_of(of_blocks[k % 2], CLUSTER);
      best = of_blocks[k % 2][winner], pivot_row = best_rows[k % 2][winner];
    }

    // 3. Compute row k of U, exchange the positions, and divide. A zero pivot has only zeros below.
    const Element pivot = pivot_row[k];
    if (const int column = threads - 1 - thread; column > k && column < columns) {
      Element* const of_u = u_columns + column * pitch;
      of_u[k] = pivot_row[column] - dot(pivot_row, of_u, k);
    }
    const Divisor divisor = Divisor::of(pivot == 0 ? 1 : pivot);
    NO_UNROLL for (int row = thread; row < rows; row += threads) {
      const int position = positions[row];
      if (position == best.position()) {
        positions[row] = k;
      } else if (position >= k) {
        if (position == k) positions[row] = best.position();
        row_at(row)[k] = divisor.divide(row_at(row)[k]);
      }
    }
    if (thread == 0) {
      pivots[k] = best.position();
      if (pivot == 0 && p.refuses_singular) report(p.failure, matrix, SINGULAR);
    }
    __syncthreads();
  }

  // Write each row to its final position.
  const auto result = matrix_of(p.result, p.result_strides, matrix);
  _Pragma("unroll 4") for (int row = own_first; row < rows; row += rows_at_once) {
    const int position = positions[row];
    result(position, own_column) =
        own_column > position ? u_columns[own_column * pitch + position] : row_at(row)[own_column];
  }
  if (rank == 0 && thread < columns)
    p.pivots[matrix * p.pivots_stride + thread] = p.first + pivots[thread];
}
