// Float32 with a short K, where storing the result takes as long as computing it. A block copies
// all of K into shared memory at once. Each lane computes ROWS rows of every 32nd column. So a warp
// stores 32 neighbouring results straight from its registers, however the rows are aligned.
#include "gemm/problem.cuh"
#include "ptx/async_copy.cuh"

constexpr int WARPS = Config::THREADS / WARP, ROWS = Config::ROWS, COLUMNS = Config::COLUMNS;
constexpr int TILE_M = WARPS * ROWS, TILE_N = COLUMNS * WARP;

// A slice has four values of K for each row of A and then of B. Two spare rows put neighbouring
// slices in different banks.
constexpr int SLICE_K = 4, SLICE_SIZE = (TILE_M + TILE_N + 2) * SLICE_K;

// Neighbouring lanes copy neighbouring memory. What lies beyond the edges becomes zeros.
template <int COUNT, bool MN_MAJOR>
DEVICE void copy_rows(f32* to, const Input& input, int batch, int first_row, int rows,
                      int k_count) {
  constexpr int ALONG_K = MN_MAJOR ? Config::THREADS / lesser(COUNT, WARP) : 16;
  constexpr int ALONG_ROWS = Config::THREADS / ALONG_K;
  static_assert(COUNT % ALONG_ROWS == 0);
  const u32 row = MN_MAJOR ? threadIdx.x % ALONG_ROWS : threadIdx.x / ALONG_K;
  const int rows_left = rows - first_row - row;
  const u32 padded_k = ceil_div<u32>(k_count, SLICE_K) * SLICE_K;
  u32 k = MN_MAJOR ? threadIdx.x / ALONG_ROWS : threadIdx.x % ALONG_K;
  const f32* first = row_of(input, batch, first_row + row) + k * input.k_stride;
  NO_UNROLL for (; k < padded_k; k += ALONG_K, first += ALONG_K * input.k_stride) {
    f32* place = to + k / SLICE_K * SLICE_SIZE + row * SLICE_K + k % SLICE_K;
    const int valid_rows = k < k_count ? rows_left : 0;
    const f32* from = first;
    UNROLL for (int i = 0; i < COUNT; i += ALONG_ROWS, from += ALONG_ROWS * input.row_stride)
      copy_async<4>(reinterpret_cast<u8*>(place + i * SLICE_K), from, i < valid_rows ? 4 : 0);
  }
}

// the results whose epilogue inputs are loaded together
constexpr int AT_ONCE = sizeof(Formula::Inputs<1>) <= 8 ? 8 : 2;

// The epilogue of a warp whose results cross an edge. It goes column by column, so that each
// address follows from the one above it.
DEVICE void finish_at_edge(const f32 (&sums)[ROWS][COLUMNS], const Formula& formula, Point<3> first,
                           int rows_left, int columns_left) {
  UNROLL for (int j = 0; j < COLUMNS; ++j, first.index[2] += WARP) {
    if (j * WARP >= columns_left) break;
    UNROLL for (int top = 0; top < ROWS; top += AT_ONCE) {
      const auto for_each_row = [&](auto f) {
        Point<3> at = first;
        at.index[1] += top;
        UNROLL for (int i = top; i < lesser(top + AT_ONCE, ROWS); ++i, ++at.index[1]) {
          if (i > 0 && i >= rows_left) break;
          f(i, at);
        }
      };
      Formula::Inputs<1> inputs[AT_ONCE];
      for_each_row([&](int i, auto& at) { inputs[i - top] = formula.load<1>(at); });
      for_each_row([&](int i, auto& at) {
        formula.apply<1>(at, inputs[i - top], Vector<f32, 1>{{sums[i][j]}});
      });
    }
  }
}

// The epilogue of a warp whose results cross no edge. It goes row by row, which stores faster.
DEVICE void finish_inside(const f32 (&sums)[ROWS][COLUMNS], const Formula& formula,
                          Point<3> first) {
  UNROLL for (int i = 0; i < ROWS; ++i, ++first.index[1]) {
    const auto point = [&](int j) {
      return Point<3>{{first.index[0], first.index[1], first.index[2] + j * WARP}};
    };
    Formula::Inputs<1> inputs[COLUMNS];
    UNROLL for (int j = 0; j < COLUMNS; ++j) inputs[j] = formula.load<1>(point(j));
    UNROLL for (int j = 0; j < COLUMNS; ++j)
      formula.apply<1>(point(j), inputs[j], Vector<f32, 1>{{sums[i][j]}});
  }
}

extern "C" __global__ void __launch_bounds__(Config::THREADS, Config::BLOCKS_PER_SM)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  let_next_kernel_start();
  const Work work = tile_at<TILE_M, TILE_N>(blockIdx.x, p);
  const Product& product = p.products[work.product];
  const int m = p.sizes.m, n = p.sizes.n, k = p.sizes.k;
  const int lane = threadIdx.x % WARP, row = threadIdx.x / WARP * ROWS;
  f32* slice = reinterpret_cast<f32*>(dynamic_shared());
  await_previous_kernel(work);

  // Copy the tile's rows of A and B to shared memory.
  copy_rows<TILE_M, Config::A_MN_MAJOR>(slice, product.a, work.batch, work.row, m, k);
  copy_rows<TILE_N, Config::B_MN_MAJOR>(slice + TILE_M * SLICE_K, product.b, work.batch,
                                        work.column, n, k);
  commit_copies();
  await_copies<0>();
  __syncthreads();
  if (work.row + row >= m) return;

  // Multiply, one slice of K at a time.
  f32 sums[ROWS][COLUMNS] = {};
  constexpr int SLICES_AT_ONCE = ROWS * COLUMNS <= 8 ? 2 : 1;
  _Pragma("unroll SLICES_AT_ONCE")
  for (int left = k; left > 0; left -= SLICE_K, slice += SLICE_SIZE) {
    Vector<f32, SLICE_K> b[COLUMNS];
    UNROLL for (int j = 0; j < COLUMNS; ++j)
      b[j] = load_vector<SLICE_K>(slice + (TILE_M + j * WARP + lane) * SLICE_K);
    UNROLL for (int i = 0; i < ROWS; ++i) {
      const auto a = load_vector<SLICE_K>(slice + (row + i) * SLICE_K);
      UNROLL for (int value = 0; value < SLICE_K; ++value)
        UNROLL for (int j = 0; j < COLUMNS; ++j)
          sums[i][j] = fma(a[value], b[j][value], sums[i][j]);
    }
  }
  // Run the epilogue.
  const int rows_left = m - work.row - row, columns_left = n - work.column;
  if (rows_left >= ROWS && columns_left >= TILE_N)
    finish_inside(sums, product.formula, work.point(row, lane));
  else finish_at_edge(sums, product.formula, work.point(row, lane), rows_left, columns_left - lane);
}
