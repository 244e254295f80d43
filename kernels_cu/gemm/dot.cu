// Products that are bound by latency or by reading B: those of a few rows, and tiny ones.
// A team of LANES threads computes a tile of ROWS x COLUMNS results. Its threads share out K, load
// straight into registers, and add up their sums at the end.
#include "gemm/row_norm.cuh"
#include "gemm/problem.cuh"

constexpr int ROWS = Config::ROWS, COLUMNS = Config::COLUMNS, TILE = ROWS * COLUMNS;
constexpr int LANES = Config::LANES, TEAMS = Config::THREADS / LANES;
constexpr int RUN = Config::RUN;          // values of K in one load
constexpr int AT_ONCE = Config::AT_ONCE;  // loads in flight
static_assert(TILE <= LANES, "each result needs a lane to finish it");

enum { ONE_BY_ONE, VECTORS_ALONG_K, VECTORS_ALONG_ROWS };

// What a thread holds of an operand in one round: AT_ONCE runs of K from each of COUNT rows. Rows
// past the edge repeat the last row, and values past the end of K are zeros. With PAIRS, rows are
// interleaved from the two halves of the operand: 0, N / 2, 1, N / 2 + 1 and so on.
template <int COUNT, int LOAD, bool PAIRS = false> struct Fragment {
  Packed<Element, RUN> runs[AT_ONCE][COUNT];

  DEVICE void load(const Input& input, int batch, int first_row, int rows, u32 k, u32 end) {
    UNROLL for (int u = 0; u < AT_ONCE; ++u, k += LANES * RUN) {
      Vector<Element, RUN> gathered[COUNT] = {};
      UNROLL for (int r = 0; r < COUNT; ++r) {
        runs[u][r] = {};
        const int number = lesser(first_row + r, rows - 1);
        const Element* row = row_of(input, batch, PAIRS ? number / 2 + r % 2 * (rows / 2) : number);
        if constexpr (LOAD == VECTORS_ALONG_K) {
          if (k < end) runs[u][r].load(row + k);
        } else if constexpr (LOAD == ONE_BY_ONE) {
          UNROLL for (int i = 0; i < RUN; ++i)
            if (k + i < end) gathered[r][i] = row[(k + i) * input.k_stride];
        }
      }
      if constexpr (LOAD == VECTORS_ALONG_ROWS) {
        const Element* first = input.data + batch * input.batch_stride + first_row;
        UNROLL for (int i = 0; i < RUN; ++i) {
          Packed<Element, COUNT> across = {};
          if (k + i < end) across.load(first + (k + i) * input.k_stride);
          UNROLL for (int r = 0; r < COUNT; ++r) gathered[r][i] = across[r];
        }
      }
      if constexpr (LOAD != VECTORS_ALONG_K)
        UNROLL for (int r = 0; r < COUNT; ++r) runs[u][r].set(gathered[r]);
    }
  }

  DEVICE Sum at(int u, int row, int i) const { return runs[u][row].wide(i); }
};

// A fused norm of A. A has one row, which the team's registers hold whole.
struct Norm {
  using Function = RowNorm<Element, NormParameters>;
  const Parameters& p;
  u32 k;
  Function function;
  Function::Coefficients<RUN> coefficients[AT_ONCE];

  template <class F> DEVICE void for_each_run(F f) const {
    UNROLL for (int u = 0; u < AT_ONCE; ++u)
      if (k + u * LANES * RUN < u32(p.sizes.k)) f(u);
  }

  DEVICE void load() {
    for_each_run([&](int u) { coefficients[u] = function.coefficients<RUN>(k + u * LANES * RUN); });
  }

  template <class F> DEVICE void apply(F& a, Element first_element) const {
    const auto each = [&](auto f) {
      for_each_run([&](int u) { UNROLL for (int i = 0; i < RUN; ++i) f(a.at(u, 0, i)); });
    };
    const auto across_row = [](auto value, auto combine) {
      return across_lanes(value, LANES, combine);
    };
    const auto statistics = function.measure(each, across_row, widen(first_element), p.sizes.k);
    for_each_run([&](int u) {
      a.runs[u][0].set(function.transform(a.runs[u][0], statistics, coefficients[u]));
    });
  }
};

// Gives lane i of each team the team's total of accumulators[i].
DEVICE Sum add_up_team(Sum (&accumulators)[TILE], int team, int lane) {
  constexpr int IN_WARP = Config::LANES_ADJACENT ? lesser(LANES, WARP) : WARP / lesser(TEAMS, WARP);
  constexpr int APART = Config::LANES_ADJACENT ? 1 : TEAMS, PARTS = LANES / IN_WARP;
  UNROLL for (int distance = 1; distance < IN_WARP; distance *= 2)
    UNROLL for (Sum& sum : accumulators) sum += shuffle_xor(sum, distance * APART);
  Sum total = 0;
  if constexpr (PARTS == 1) {
    UNROLL for (int i = 0; i < TILE; ++i) total = lane == i ? accumulators[i] : total;
  } else {
    __shared__ Sum parts[PARTS][TILE][TEAMS];
    if (lane % IN_WARP == 0)
      UNROLL for (int i = 0; i < TILE; ++i) parts[lane / IN_WARP][i][team] = accumulators[i];
    __syncthreads();
    if (lane < TILE)
      UNROLL for (int part = 0; part < PARTS; ++part) total += parts[part][lane][team];
  }
  return total;
}

extern "C" __global__ void __launch_bounds__(Config::THREADS, Config::BLOCKS_PER_SM)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  let_next_kernel_start();
  // Find this thread's team and tile. Neighbouring threads follow B's contiguous axis.
  const int lane = Config::LANES_ADJACENT ? threadIdx.x % LANES : threadIdx.x / TEAMS;
  const int team = Config::LANES_ADJACENT ? threadIdx.x / LANES : threadIdx.x % TEAMS;
  const int m = p.sizes.m, n = p.sizes.n;
  const u32 across = ceil_div<u32>(n, COLUMNS), tiles = ceil_div<u32>(m, ROWS) * across;
  const u32 blocks = ceil_div<u32>(tiles, TEAMS);
  const u32 layer = Config::ONE_LAYER ? 0 : blockIdx.x / blocks;
  const u32 wanted = (blockIdx.x - layer * blocks) * TEAMS + team, tile = lesser(wanted, tiles - 1);
  Work work =
      Config::ONE_LAYER ? Work{0, 0, 0, 0, 0, 0, int(p.sizes.k)} : work_of_layer(layer, p.sizes);
  work.row = tile / across * ROWS;
  work.column = tile % across * COLUMNS;
  const Product& product = p.products[work.product];

  // Start the first round's loads. If no launch writes B, its loads start before the wait for the
  // previous kernel.
  Fragment<ROWS, Config::A_LOAD> a;
  Fragment<COLUMNS, Config::B_LOAD, Config::PAIRS_HALVES> b;
  u32 k = work.k_begin + lane * RUN;
  if constexpr (!Config::WEIGHTS_ARE_CONSTANT) await_previous_kernel(work);
  b.load(product.b, work.batch, work.column, n, k, work.k_end);
  Norm norm = {p, k, {p.norms[work.product]}};
  if constexpr (Config::HAS_NORM) norm.load();
  if constexpr (Config::WEIGHTS_ARE_CONSTANT) await_previous_kernel();
  a.load(product.a, work.batch, work.row, m, k, work.k_end);

  // Lane i will store the tile's result i. It loads the epilogue's inputs now, to hide their
  // latency.
  const int my_row = lane / COLUMNS, my_column = lane % COLUMNS;
  const bool finishes = wanted < tiles && lane < TILE && work.row + my_row < m &&
                        work.column + my_column < n && !(Config::PAIRS_HALVES && lane % 2);
  Point<3> at = work.point(my_row, my_column);
  at.index[2] >>= Config::PAIRS_HALVES;
  Formula::Inputs<1> inputs;
  if (finishes) inputs = product.formula.load<1>(at);
  if constexpr (Config::HAS_NORM) norm.apply(a, product.a.data[0]);

  // The main loop: multiply the round that is loaded, and load the next.
  Sum accumulators[TILE] = {};
  NO_UNROLL while (true) {
    UNROLL for (int i = 0; i < TILE; ++i) {
      Sum some = 0;  // short chains of additions round less
      UNROLL for (int u = 0; u < AT_ONCE; ++u)
        UNROLL for (int j = 0; j < RUN; ++j)
          some = fma(a.at(u, i / COLUMNS, j), b.at(u, i % COLUMNS, j), some);
      accumulators[i] += some;
    }
    k += AT_ONCE * LANES * RUN;
    if (Config::HAS_NORM || k >= u32(work.k_end)) break;
    b.load(product.b, work.batch, work.column, n, k, work.k_end);
    a.load(product.a, work.batch, work.row, m, k, work.k_end);
  }

  // Add across the team, and run the epilogue. With PAIRS_HALVES, the next lane has the matching
  // result from the second half.
  const Sum total = add_up_team(accumulators, team, lane);
  const Sum match = Config::PAIRS_HALVES ? shuffle_xor(total, 1) : 0;
  if (finishes) product.formula.apply<1>(at, inputs, Vector<Sum, 2>{{total, match}});
}
