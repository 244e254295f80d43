// Float32 on tensor cores in one launch, for products that are small, short or tall, where packing
// would cost more than it saves. Warps load operands straight into registers, in the tensor cores'
// layout, and split them into pieces there.
// A warp computes 32 x 32 results. A block has PLACES such warp tiles, and TURNS warps for each,
// which take the steps of K in turn and add up their sums at the end.
#include "gemm/epilogue.cuh"
#include "tile/pieces.cuh"
#include "ptx/mma.cuh"
#include "ptx/prefetch.cuh"

constexpr int SIDE = 32, STEP_K = 16, STEPS_AHEAD = 4, PIECES = Config::PIECES;
constexpr int WARPS_N = Config::WARPS_N, PLACES = Config::WARPS_M * WARPS_N;
constexpr int TILE_M = Config::WARPS_M * SIDE, TILE_N = WARPS_N * SIDE;
constexpr int WARPS = Config::THREADS / WARP, TURNS = WARPS / PLACES, STRIDE_K = TURNS * STEP_K;

// With g = lane / 4 and t = lane % 4, a lane holds four values of K in each step. They are 4t + i
// if an operand can load those as one vector, and otherwise t + 4i.
constexpr bool K_IS_ADJACENT = (Config::A_IN_VECTORS && !Config::A_MN_MAJOR) ||
                               (Config::B_IN_VECTORS && !Config::B_MN_MAJOR);
constexpr int K_PER_LANE = K_IS_ADJACENT ? 4 : 1, K_PER_VALUE = 4 / K_PER_LANE;

// One step of 32 rows of an operand, of which a lane holds rows 4g to 4g + 3. That is not the order
// that mma.sync defines, but it suits vector loads. K is permuted alike in both operands, so the
// sums are the same, and the permutation of the rows is undone when the sums are stored.
template <bool MN_MAJOR, bool IN_VECTORS> struct Slab {
  const f32* next;
  i64 row_stride, k_stride;
  int rows_left;
  Vector<f32, 4> values[4];  // indexed by K, and then by row

  DEVICE Slab(const Input& input, int batch, int first_row, int rows, int k)
      : row_stride(MN_MAJOR ? 1 : input.row_stride), k_stride(MN_MAJOR ? input.k_stride : 1) {
    const int lane = threadIdx.x % WARP, row = first_row + lane / 4 * 4;
    next = row_of(input, batch, row) + (k + lane % 4 * K_PER_LANE) * k_stride;
    rows_left = rows - row;
  }

  // `k_left` counts from this lane's first value.
  DEVICE void load(int k_left) {
    UNROLL for (int i = 0; i < 4; ++i) {
      if constexpr (IN_VECTORS && !MN_MAJOR) {
        Vector<f32, 4> of_row = {};
        if (k_left > 0 && i < rows_left) of_row = load_vector<4>(next + i * row_stride);
        UNROLL for (int k = 0; k < 4; ++k) values[k][i] = of_row[k];
      } else {
        const f32* from = next + i * K_PER_VALUE * k_stride;
        const int rows = i * K_PER_VALUE < k_left ? rows_left : 0;
        values[i] = {};
        if constexpr (IN_VECTORS) {
          if (rows > 0) values[i] = load_vector<4>(from);
        } else {
          UNROLL for (int row = 0; row < 4; ++row)
            if (row < rows) values[i][row] = from[row * row_stride];
        }
      }
    }
    if constexpr (Config::PREFETCHES) prefetch(k_left);
    next += STRIDE_K * k_stride;
  }

  // Too few loads fit in registers to hide the memory's latency, so later steps are fetched to L2.
  DEVICE void prefetch(int k_left) const {
    constexpr int AHEAD = STEPS_AHEAD * STRIDE_K;
    if constexpr (MN_MAJOR) {
      UNROLL for (int half = 0; half < 2; ++half) {  // two lanes share each sector
        const int ahead = AHEAD + (2 * half + threadIdx.x / 4 % 2) * K_PER_VALUE;
        if (ahead < k_left && rows_left > 0) prefetch_to_l2(next + ahead * k_stride);
      }
    } else if (const int row = threadIdx.x % 4; AHEAD < k_left && row < rows_left) {
      prefetch_to_l2(next + row * row_stride + AHEAD);
    }
  }

  DEVICE void split(u32 (&pieces)[PIECES][4][2]) {
    UNROLL for (auto& four : values) magnify<PIECES>(four);
    UNROLL for (int piece = 0; piece < PIECES; ++piece)
      UNROLL for (int i = 0; i < 8; ++i)
        pieces[piece][i / 2][i % 2] =
            take_pieces(values[i % 2 * 2][i / 2], values[i % 2 * 2 + 1][i / 2]);
  }
};

// Adds up one subtile's sums from all the warps that shared its K, and runs the epilogue on it.
DEVICE void finish(const EpilogueSubtile<false>& subtile, const Work& work) {
  f32 zero_if_finite = 0;
  UNROLL for (int i = 0; i < SUBTILE_ACCUMULATORS; i += 4) {
    f32* totals = subtile.accumulators + i * WARP + threadIdx.x % WARP * 4;
    Vector<f32, 4> sums = load_vector<4>(totals);
    UNROLL for (int turn = 1; turn < TURNS; ++turn) {
      const Vector<f32, 4> more = load_vector<4>(totals + turn * 2 * PLACES * SUBTILE_SIZE);
      UNROLL for (int n = 0; n < 4; ++n) sums[n] += more[n];
    }
    if constexpr (TURNS > 1) store_vector(totals, sums);
    UNROLL for (f32 sum : sums.values) zero_if_finite = fma(sum, 0.0f, zero_if_finite);
  }
  __syncwarp();
  if (__any_sync(ALL_LANES, zero_if_finite != 0)) subtile.repair(work);
  subtile.run_formula(work);
}

extern "C" __global__ void __launch_bounds__(Config::THREADS, Config::BLOCKS_PER_SM)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  let_next_kernel_start();
  // Find this warp's rows, columns and first step.
  const Work work = tile_at<TILE_M, TILE_N>(blockIdx.x, p);
  const Product& product = p.products[work.product];
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, place = warp % PLACES;
  const int first_k = work.k_begin + warp / PLACES * STEP_K;
  const int row = work.row + place / WARPS_N * SIDE, column = work.column + place % WARPS_N * SIDE;
  Slab<Config::A_MN_MAJOR, Config::A_IN_VECTORS> a(product.a, work.batch, row, p.sizes.m, first_k);
  Slab<Config::B_MN_MAJOR, Config::B_IN_VECTORS> b(product.b, work.batch, column, p.sizes.n,
                                                   first_k);
  await_previous_kernel(work);

  // The main loop: split the loaded step, start loading the next, and multiply the pieces.
  f32 accumulators[2][4][4] = {};
  const int own_k = lane % 4 * K_PER_LANE;
  int k_left = work.k_end - first_k;
  a.load(k_left - own_k), b.load(k_left - own_k);
  NO_UNROLL while (k_left > 0) {
    u32 left[PIECES][4][2], right[PIECES][4][2];
    a.split(left), b.split(right);
    k_left -= STRIDE_K;
    a.load(k_left - own_k), b.load(k_left - own_k);
    UNROLL for (int i = 0; i < 2; ++i) {
      UNROLL for (int j = 0; j < 4; ++j) {
        f32 step[4] = {};  // tensor cores truncate as they add, so each step is added with rounding
        for_each_piece_product<PIECES>([&](int of_a, int of_b) {
          const auto &upper = left[of_a][2 * i], &lower = left[of_a][2 * i + 1];
          const u32* pair = right[of_b][j];
          mma<bf16>(step, {upper[0], lower[0], upper[1], lower[1]}, pair[0], pair[1]);
        });
        UNROLL for (int n = 0; n < 4; ++n)
          accumulators[i][j][n] = add_shrunk<PIECES>(accumulators[i][j][n], step[n]);
      }
    }
  }

  // The epilogue. Each warp leaves its two subtiles of 16 x 32 sums in shared memory, and then the
  // warps share out the subtiles to finish.
  f32* subtiles = reinterpret_cast<f32*>(dynamic_shared());
  const EpilogueSubtile<false> both = {subtiles + 2 * warp * SUBTILE_SIZE, product, p.sizes};
  UNROLL for (int i = 0; i < 2; ++i) {
    UNROLL for (int n = 0; n < 4; ++n) {
      Vector<f32, 4> four;
      UNROLL for (int j = 0; j < 4; ++j) four[j] = accumulators[i][j][n];
      store_vector(both.at(lane / 4 * 4 + 2 * i + n / 2, lane % 4 * 8 + n % 2 * 4), four);
    }
  }
  __syncthreads();
  NO_UNROLL for (int number = warp; number < 2 * PLACES; number += WARPS) {
    Work mine = work;
    mine.row += number / 2 / WARPS_N * SIDE + number % 2 * SUBTILE_ROWS;
    mine.column += number / 2 % WARPS_N * SIDE;
    if (mine.row < p.sizes.m && mine.column < p.sizes.n)
      finish({subtiles + number * SUBTILE_SIZE, product, p.sizes}, mine);
  }
}
