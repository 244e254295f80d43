// Running totals of contiguous rows, in one pass. A team of LANES threads takes a tile of a row.
#include "ptx/prefetch.cuh"
#include "scan/prefix.cuh"

using Total = Config::Total;
using State = Either<Config::MULTIPLIES, Prod<Total>, Sum<Total>>;
constexpr int LANES = Config::LANES, IN_WARP = lesser(LANES, WARP);
constexpr int W = Config::WIDTH, RUNS = Config::RUNS, LEVELS = Config::LEVELS;

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  const u32 tiles = LEVELS ? p.tiles : 1, tile = blockIdx.x % tiles, lane = threadIdx.x % LANES;
  const i64 row = i64(blockIdx.x / tiles) * (Config::THREADS / LANES) + threadIdx.x / LANES;
  const i64 first = ((i64(tile) * LANES + lane - lane % IN_WARP) * RUNS + lane % IN_WARP) * W;
  const int left = row < p.rows ? lesser<i64>(p.length - first, 1 << 30) : 0;
  const auto* from = p.source + row * p.source_stride + first;
  auto* to = p.result + row * p.length + first;

  // A tile waits for the slowest of those before it, so all should find their values in L2.
  if constexpr (LEVELS > 0 && W * sizeof(*from) == 16)
    if (lane == 0 && p.ahead + LANES * RUNS * W <= left)
      prefetch_to_l2(from + p.ahead, LANES * RUNS * 16);

  Total values[RUNS][W];
  UNROLL for (int r = 0; r < RUNS; ++r) {
    const int at = r * IN_WARP * W;
    if (at + W <= left) {
      const auto run = load_vector<W>(from + at);
      UNROLL for (int i = 0; i < W; ++i) values[r][i] = cast<Total>(run[i]);
    } else {
      UNROLL for (int i = 0; i < W; ++i)
        values[r][i] = at + i < left ? cast<Total>(from[at + i]) : State{}.value;
    }
  }

  Total so_far = State{}.value;
  UNROLL for (auto& run : values) {
    UNROLL for (int i = 1; i < W; ++i) run[i] = combine<State>(run[i - 1], run[i]);
    const auto lanes = prefix_in_warp<State, IN_WARP>(run[W - 1]);
    const Total before = combine<State>(so_far, lanes.before);
    UNROLL for (Total& value : run) value = combine<State>(before, value);
    so_far = combine<State>(so_far, lanes.total);
  }
  auto [before, total] = prefix_of_warps<State, LANES / IN_WARP>(so_far);
  if constexpr (LEVELS > 0) {
    u64* tree = p.trees + row * p.tree_words;
    const Total earlier = prefix_of_tiles<State, LEVELS + !LEVELS>(tree, tile, tiles, total);
    before = combine<State>(earlier, before);
  }

  UNROLL for (int r = 0; r < RUNS; ++r) {
    const int at = r * IN_WARP * W;
    Vector<Config::Result, W> run;
    UNROLL for (int i = 0; i < W; ++i)
      run[i] = cast<Config::Result>(combine<State>(before, values[r][i]));
    if (at + W <= left) store_vector(to + at, run);
    else UNROLL for (int i = 0; i < W; ++i)
      if (at + i < left) to[at + i] = run[i];
  }
}
