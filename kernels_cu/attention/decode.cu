// Attention for few queries. A block takes one query of GROUP heads that share their keys, and one
// split of those keys. Each team of LANES threads takes AT_ONCE keys in a round, and keeps an
// online softmax of its own. At the end, the teams of a warp are combined by shuffles, the warps
// through shared memory, and the splits within a cluster or by join.cu.
#include "attention/partials.cuh"
#include "ptx/cluster.cuh"
#include "ptx/prefetch.cuh"
#include "ptx/shared_memory.cuh"

constexpr int W = Config::WIDTH, LANES = Config::LANES, AT_ONCE = Config::AT_ONCE;
constexpr int THREADS = Config::THREADS, GROUP = Config::GROUP, CLUSTER = Config::CLUSTER;
constexpr int TEAMS = THREADS / LANES, WARPS = THREADS / WARP, ROUND = TEAMS * AT_ONCE;
constexpr int PREFETCHED_ROUNDS = 2;

// A lane's part of one token of q, k or v.
template <int DIM> struct Slice {
  static constexpr int RUNS = ceil_div(DIM, LANES * W), SIZE = RUNS * W;
  Packed<Element, W> runs[RUNS];

  DEVICE static int column(int i) { return (i / W * LANES + threadIdx.x % LANES) * W + i % W; }
  DEVICE void load(const Element* row, bool exists) {
    UNROLL for (int r = 0; r < RUNS; ++r) {
      runs[r] = {};
      if (exists && column(r * W) < DIM) runs[r].load(row + column(r * W));
    }
  }
  DEVICE static void prefetch(const Element* row) {
    UNROLL for (int r = 0; r < RUNS; ++r)
      if (column(r * W) < DIM) prefetch_to_l2(row + column(r * W));
  }
  DEVICE Real operator[](int i) const { return runs[i / W].wide(i % W); }
};
using KeySlice = Slice<KEY_DIM>;
using ValueSlice = Slice<VALUE_DIM>;

template <class Combine> DEVICE Real across_teams(Real value, Combine combine) {
  UNROLL for (int distance = LANES; distance < WARP; distance *= 2)
    value = combine(value, shuffle_xor(value, distance));
  return value;
}

// A team's softmax for one head.
struct TeamSoftmax {
  KeySlice query;
  Real peak = no_score(), total = 0, sums[ValueSlice::SIZE] = {};

  // `after_dropout(weight, u)` gives what is left of the weight of key u.
  template <class F>
  DEVICE void add(const KeySlice (&keys)[AT_ONCE], const ValueSlice (&values)[AT_ONCE], Real scale,
                  const Real (&addends)[AT_ONCE], F after_dropout) {
    Real scores[AT_ONCE], new_peak = peak;
    UNROLL for (int u = 0; u < AT_ONCE; ++u) {
      Real product = 0;
      UNROLL for (int i = 0; i < KeySlice::SIZE; ++i) product = fma(query[i], keys[u][i], product);
      scores[u] = score_of(sum_across_lanes(product, LANES), scale, addends[u]);
      new_peak = greater(new_peak, scores[u]);
    }
    const Real fade = weigh(peak, new_peak);
    peak = new_peak;
    total *= fade;
    UNROLL for (Real& sum : sums) sum *= fade;
    UNROLL for (int u = 0; u < AT_ONCE; ++u) {
      if (scores[u] == no_score()) continue;  // its value may be NaN
      const Real weight = weigh(scores[u], peak);
      const Real kept = after_dropout(weight, u);
      total += weight;
      UNROLL for (int i = 0; i < ValueSlice::SIZE; ++i)
        sums[i] = fma(kept, values[u][i], sums[i]);
    }
  }

  // Combines the warp's teams, and writes their partial result.
  DEVICE void put_for_warp(Real* partial) const {
    const auto add = [](Real a, Real b) { return a + b; };
    const Real warp_peak = across_teams(peak, greater), fade = weigh(peak, warp_peak);
    const Real warp_total = across_teams(total * fade, add);
    UNROLL for (int i = 0; i < ValueSlice::SIZE; ++i) {
      const Partial part = {across_teams(sums[i] * fade, add), warp_peak, warp_total};
      if (threadIdx.x % WARP < LANES && ValueSlice::column(i) < VALUE_DIM)
        part.put(partial, ValueSlice::column(i));
    }
  }
};

template <class F> DEVICE void for_each_result(F f) {
  NO_UNROLL for (int i = threadIdx.x; i < GROUP * VALUE_DIM; i += THREADS)
    f(i / VALUE_DIM, i % VALUE_DIM);
}

extern "C" __global__ void __launch_bounds__(THREADS) CLUSTER_ATTRIBUTE
KERNEL_NAME(const __grid_constant__ Parameters p) {
  let_next_kernel_start();
  if constexpr (CLUSTER > 1) arrive_at_cluster();
  // Find this block's heads, query and split. The splits take the rounds of keys in turn.
  const u32 splits = Config::LEAVES_PARTIALS ? p.splits : CLUSTER, split = blockIdx.x % splits;
  const u32 query = blockIdx.x / splits % u32(p.queries);
  const u32 row = blockIdx.x / splits / u32(p.queries) * GROUP;
  const Head head = head_at(p, row);
  const auto head_in_group = [&](int g) { return Head{head.batch, head.number + g}; };
  const Element *k = head.in(p.k, head.key_head(p)), *v = head.in(p.v, head.key_head(p));
  const auto token = [&](int first, int u) { return first + u * TEAMS + int(threadIdx.x / LANES); };
  KeySlice keys[AT_ONCE];
  ValueSlice values[AT_ONCE];
  const auto load_round = [&](int first, int end) {
    UNROLL for (int u = 0; u < AT_ONCE; ++u) {
      keys[u].load(k + token(first, u) * p.k.token_stride, token(first, u) < end);
      values[u].load(v + token(first, u) * p.v.token_stride, token(first, u) < end);
    }
  };

  // Start the first loads. Without a window they need not wait for the length, since keys past it
  // can be read safely, and are ignored.
  int first = split * ROUND;
  if constexpr (!Config::HAS_WINDOW) {
    UNROLL for (int i = 0; i < PREFETCHED_ROUNDS * AT_ONCE; ++i) {
      const i64 ahead = token(first + i / AT_ONCE * splits * ROUND, i % AT_ONCE);
      if (ahead < p.capacity)
        KeySlice::prefetch(k + ahead * p.k.token_stride),
            ValueSlice::prefetch(v + ahead * p.v.token_stride);
    }
  }
  await_previous_kernel();
  TeamSoftmax softmax[GROUP];
  UNROLL for (int g = 0; g < GROUP; ++g)
    softmax[g].query.load(head.in(p.q, head.number + g) + query * p.q.token_stride, true);
  if constexpr (!Config::HAS_WINDOW) load_round(first, p.capacity);
  const KeyRange range = head.keys_of(p, query, head.length(p));
  if constexpr (Config::HAS_WINDOW) load_round(first += range.first, range.end);
  const Dropout dropout(p, head.batch);

  // The main loop: add the loaded round to each head's softmax, and load the next.
  NO_UNROLL while (first < range.end) {
    UNROLL for (int g = 0; g < GROUP; ++g) {
      Real addends[AT_ONCE];
      UNROLL for (int u = 0; u < AT_ONCE; ++u)
        addends[u] = head_in_group(g).addend(p, query, range, token(first, u));
      softmax[g].add(keys, values, p.scale.value, addends, [&](Real weight, int u) {
        return dropout.applied(weight, head.number + g, query, token(first, u));
      });
    }
    first += splits * ROUND;
    if (first < range.end) load_round(first, range.end);
  }

  // Combine the warps. The block then stores the result, or hands on a partial one.
  Real* of_warps = reinterpret_cast<Real*>(dynamic_shared());
  Real* of_blocks = of_warps + GROUP * WARPS * PARTIAL_SIZE;
  UNROLL for (int g = 0; g < GROUP; ++g)
    softmax[g].put_for_warp(of_warps + (g * WARPS + threadIdx.x / WARP) * PARTIAL_SIZE);
  __syncthreads();
  // block 0 must have started before others write to it
  if constexpr (CLUSTER > 1) await_cluster();
  for_each_result([&](int g, int column) {
    const Partial part = join(of_warps + g * WARPS * PARTIAL_SIZE, WARPS, column);
    if constexpr (Config::LEAVES_PARTIALS)
      part.put(p.partials + (((row + g) * p.queries + query) * splits + split) * PARTIAL_SIZE,
               column);
    else if constexpr (CLUSTER > 1)
      part.put(in_block(of_blocks, 0) + (g * CLUSTER + split) * PARTIAL_SIZE, column);
    else head_in_group(g).store_mean(p, query, column, part.sum, part.peak, part.total);
  });
  // The cluster's first block combines the splits.
  if constexpr (CLUSTER > 1) {
    sync_cluster();
    if (split > 0) return;
    for_each_result([&](int g, int column) {
      const Partial whole = join(of_blocks + g * CLUSTER * PARTIAL_SIZE, CLUSTER, column);
      head_in_group(g).store_mean(p, query, column, whole.sum, whole.peak, whole.total);
    });
  }
}
