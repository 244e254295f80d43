// One query to a head. A block takes a head; each team of LANES threads takes a key at a time and
// keeps a softmax of its own, and the teams' results are joined at the end.
#include "attention/problem.cuh"

constexpr int W = Config::WIDTH, LANES = Config::LANES, AT_ONCE = Config::AT_ONCE;
constexpr int TEAMS = Config::THREADS / LANES, WARPS = Config::THREADS / WARP;

// A lane's part of a row.
template <int DIM> struct Slice {
  static constexpr int RUNS = ceil_div(DIM, LANES * W);
  Vector<Element, W> runs[RUNS];

  DEVICE void load(const Element* row, int lane, bool exists) {
    UNROLL for (int r = 0; r < RUNS; ++r) {
      runs[r] = {};
      if (exists && (r * LANES + lane) * W < DIM)
        runs[r] = load_vector<W>(row + (r * LANES + lane) * W);
    }
  }
  DEVICE Real operator[](int i) const { return widen(runs[i / W][i % W]); }
};
constexpr int KEY_PART = Slice<KEY_DIM>::RUNS * W, VALUE_PART = Slice<VALUE_DIM>::RUNS * W;

// Adds over the teams of one warp.
template <class Combine> DEVICE Real across_teams(Real value, Combine combine) {
  UNROLL for (int distance = LANES; distance < WARP; distance *= 2)
    value = combine(value, shuffle_xor(value, distance));
  return value;
}

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  let_next_kernel_start();
  const int lane = threadIdx.x % LANES, team = threadIdx.x / LANES;
  const u32 row = blockIdx.x / u32(p.splits), split = blockIdx.x - row * u32(p.splits);
  const u32 batch = row / u32(p.heads), head = row - batch * u32(p.heads);
  const u32 key_head = head / u32(p.heads_per_key_head);
  const Element *keys = head_of(p.k, batch, key_head), *values = head_of(p.v, batch, key_head);
  Slice<KEY_DIM> query, key[AT_ONCE];
  Slice<VALUE_DIM> value[AT_ONCE];
  const auto load_round = [&](int first, int end) {
    UNROLL for (int u = 0; u < AT_ONCE; ++u) {
      const int token = first + u * TEAMS + team;
      key[u].load(keys + token * p.k.token_stride, lane, token < end);
      value[u].load(values + token * p.v.token_stride, lane, token < end);
    }
  };
  await_previous_kernel();

  // The first loads do not wait for the length: what lies past it is readable, and is then ignored.
  int first = split * (TEAMS * AT_ONCE);
  query.load(head_of(p.q, batch, head), lane, true);
  load_round(first, p.capacity);
  const int count = keys_that_count(p);

  Real peak = no_score(), total = 0, sums[VALUE_PART] = {};
  NO_UNROLL while (first < count) {
    Real scores[AT_ONCE], new_peak = peak;
    UNROLL for (int u = 0; u < AT_ONCE; ++u) {
      Real dot = 0;
      UNROLL for (int i = 0; i < KEY_PART; ++i) dot = fma(query[i], key[u][i], dot);
      dot = sum_across_lanes(dot, LANES) * p.scale.value;
      scores[u] = first + u * TEAMS + team < count ? dot : no_score();
      new_peak = greater(new_peak, scores[u]);
    }
    const Real fade = weigh(peak, new_peak);
    peak = new_peak;
    total *= fade;
    UNROLL for (Real& sum : sums) sum *= fade;
    UNROLL for (int u = 0; u < AT_ONCE; ++u) {
      if (first + u * TEAMS + team >= count) continue;
      const Real weight = weigh(scores[u], peak);
      total += weight;
      UNROLL for (int i = 0; i < VALUE_PART; ++i) sums[i] = fma(weight, value[u][i], sums[i]);
    }
    first += p.splits * (TEAMS * AT_ONCE);
    if (first < count) load_round(first, count);
  }

  // Join the teams: within each warp by shuffles, then the warps, a slice of the dim at a time.
  __shared__ Real peaks[WARPS], totals[WARPS], parts[WARPS][LANES * W];
  const auto add = [](Real a, Real b) { return a + b; };
  const int warp = threadIdx.x / WARP;
  const Real warp_peak = across_teams(peak, greater), fade = weigh(peak, warp_peak);
  total = across_teams(total * fade, add);
  if (threadIdx.x % WARP == 0) peaks[warp] = warp_peak, totals[warp] = total;
  UNROLL for (int r = 0; r < VALUE_PART / W; ++r) {
    if (r > 0) __syncthreads();
    UNROLL for (int i = 0; i < W; ++i) {
      const Real sum = across_teams(sums[r * W + i] * fade, add);
      if (threadIdx.x % WARP < LANES) parts[warp][lane * W + i] = sum;
    }
    __syncthreads();
    if (warp * WARP >= LANES * W) continue;
    const int other = threadIdx.x % WARPS, column = r * LANES * W + threadIdx.x;
    const Real block_peak = across_lanes(peaks[other], WARPS, greater);
    const Real weight = weigh(peaks[other], block_peak);
    const Real block_total = sum_across_lanes(totals[other] * weight, WARPS);
    Real sum = 0;
    UNROLL for (int w = 0; w < WARPS; ++w)
      sum = fma(parts[w][threadIdx.x % (LANES * W)], __shfl_sync(ALL_LANES, weight, w), sum);
    if (threadIdx.x >= LANES * W || column >= VALUE_DIM) continue;
    if (p.splits == 1) {
      p.result[i64(row) * VALUE_DIM + column] = weighted_mean(sum, block_total);
    } else {
      Real* partial = p.partials + i64(blockIdx.x) * PARTIAL_SIZE;
      partial[column] = sum;
      if (column == 0) partial[VALUE_DIM] = block_peak, partial[VALUE_DIM + 1] = block_total;
    }
  }
}
