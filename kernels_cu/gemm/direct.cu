// A small float32 result over a long K, with both operands MN-major, as in a tall matrix's Gram
// matrix. Warps load straight into the tensor cores' layout and split in registers, so nothing is
// packed, and memory is read once. A warp has 32 x 32 results; those that share them take turns.
#include "gemm/epilogue.cuh"
#include "tile/pieces.cuh"
#include "ptx/mma.cuh"
#include "ptx/prefetch.cuh"

constexpr int SIDE = 32, STEP_K = 16, STEPS_AHEAD = 4, PIECES = Config::PIECES;
constexpr int WARPS_N = Config::WARPS_N, PLACES = Config::WARPS_M * WARPS_N;
constexpr int TILE_M = Config::WARPS_M * SIDE, TILE_N = WARPS_N * SIDE;
constexpr int TURNS = Config::THREADS / WARP / PLACES, STRIDE_K = TURNS * STEP_K;

// 32 rows of one step. Lane (g, t) holds rows 4g to 4g + 3 at the values t, t + 4, t + 8 and t + 12
// of K. The tensor cores take them for other rows and values, but do so in both operands alike.
template <bool IN_VECTORS> struct Slab {
  const f32* next;
  i64 k_stride;
  int rows_left;
  Vector<f32, 4> values[4];

  DEVICE Slab(const Input& input, int batch, int first_row, int rows, int k)
      : k_stride(input.k_stride) {
    const int lane = threadIdx.x % WARP, row = first_row + lane / 4 * 4;
    next = row_of(input, batch, row) + (k + lane % 4) * k_stride;
    rows_left = rows - row;
  }

  // `k_left` counts from this lane's first value.
  DEVICE void load(int k_left) {
    UNROLL for (int i = 0; i < 4; ++i) {
      const f32* from = next + 4 * i * k_stride;
      values[i] = {};
      if constexpr (IN_VECTORS) {
        if (4 * i < k_left && rows_left > 0) values[i] = load_vector<4>(from);
      } else {
        UNROLL for (int row = 0; row < 4; ++row)
          if (4 * i < k_left && row < rows_left) values[i][row] = from[row];
      }
    }
    // Too few loads fit in registers to cover the memory's latency.
    UNROLL for (int half = 0; half < 2; ++half) {  // two lanes share each sector
      const int ahead = STEPS_AHEAD * STRIDE_K + half * 8 + (threadIdx.x & 4);
      if (ahead < k_left && rows_left > 0) prefetch_to_l2(next + ahead * k_stride);
    }
    next += STRIDE_K * k_stride;
  }

  DEVICE void split(u32 (&pieces)[PIECES][4][2]) {
    UNROLL for (int piece = 0; piece < PIECES; ++piece)
      UNROLL for (int i = 0; i < 8; ++i)
        pieces[piece][i / 2][i % 2] =
            take_pieces(values[i % 2 * 2][i / 2], values[i % 2 * 2 + 1][i / 2]);
  }
};

extern "C" __global__ void __launch_bounds__(Config::THREADS, 1)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  let_next_kernel_start();
  const Work work = Tiling<TILE_M, TILE_N>(p.sizes).work(blockIdx.x, p.sizes);
  const Product& product = p.products[work.product];
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, place = warp % PLACES;
  const int first_k = work.k_begin + warp / PLACES * STEP_K;
  const int row = work.row + place / WARPS_N * SIDE, column = work.column + place % WARPS_N * SIDE;
  Slab<Config::A_IN_VECTORS> a(product.a, work.batch, row, p.sizes.m, first_k);
  Slab<Config::B_IN_VECTORS> b(product.b, work.batch, column, p.sizes.n, first_k);
  await_previous_kernel(work);

  f32 accumulators[2][4][4] = {};
  int k_left = work.k_end - first_k;
  a.load(k_left - lane % 4), b.load(k_left - lane % 4);
  NO_UNROLL while (k_left > 0) {
    u32 left[PIECES][4][2], right[PIECES][4][2];
    a.split(left), b.split(right);
    k_left -= STRIDE_K;
    a.load(k_left - lane % 4), b.load(k_left - lane % 4);
    UNROLL for (int i = 0; i < 2; ++i) {
      UNROLL for (int j = 0; j < 4; ++j) {
        f32 step[4] = {};  // tensor cores truncate as they add, so each step is added with rounding
        for_each_piece_product<PIECES>([&](int of_a, int of_b) {
          const auto &upper = left[of_a][2 * i], &lower = left[of_a][2 * i + 1];
          const u32* pair = right[of_b][j];
          mma<bf16>(step, {upper[0], lower[0], upper[1], lower[1]}, pair[0], pair[1]);
        });
        UNROLL for (int n = 0; n < 4; ++n) accumulators[i][j][n] += step[n];
      }
    }
  }

  // Each warp leaves its two subtiles in shared memory. Then a warp for each adds up the turns.
  f32* subtiles = reinterpret_cast<f32*>(dynamic_shared());
  const EpilogueSubtile<false> both = {subtiles + 2 * warp * SUBTILE_SIZE, product, p.sizes};
  UNROLL for (int i = 0; i < 2; ++i)
    UNROLL for (int j = 0; j < 4; ++j)
      UNROLL for (int n = 0; n < 4; ++n)
        *both.at(lane / 4 * 4 + 2 * i + n / 2, lane % 4 * 8 + n % 2 * 4 + j) =
            accumulators[i][j][n];
  __syncthreads();
  Work mine = work;
  mine.row += warp / 2 / WARPS_N * SIDE + warp % 2 * SUBTILE_ROWS;
  mine.column += warp / 2 % WARPS_N * SIDE;
  if (warp >= 2 * PLACES || mine.row >= p.sizes.m || mine.column >= p.sizes.n) return;
  const EpilogueSubtile<false> subtile = {subtiles + warp * SUBTILE_SIZE, product, p.sizes};
  bool is_finite = true;
  UNROLL for (int i = 0; i < SUBTILE_ACCUMULATORS; ++i) {
    f32 &total = subtile.accumulators[i * WARP + lane], sum = total;
    UNROLL for (int turn = 1; turn < TURNS; ++turn)
      sum += (&total)[turn * 2 * PLACES * SUBTILE_SIZE];
    total = sum;
    is_finite &= isfinite(sum);
  }
  __syncwarp();
  if (__any_sync(ALL_LANES, !is_finite)) subtile.repair(mine);
  subtile.run_formula(mine);
}
