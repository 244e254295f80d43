// The first launch of the backward pass. It finds the statistics of each token, and packs the
// operands that TMA cannot read in place. A block takes TOKENS queries or keys of one head, and a
// team of LANES threads takes one of them at a time.
#include "attention/backward/ranges.cuh"
#include "tile/pieces.cuh"

constexpr int THREADS = Config::THREADS, TOKENS = Config::TOKENS;
constexpr int RUN = 8, LANES = KEY_DIM > 64 || VALUE_DIM > 64 ? 16 : 8, TEAMS = THREADS / LANES;
constexpr int PLANES = IS_SCALED ? 3 : 1;  // each head has room for the fallback's pieces

// Past this, the rounding of a log-sum-exp would spoil the weights. That happens, for example, if a
// mask adds -1e9 to all of a query's scores.
constexpr f32 LARGEST_LOG_SUM_EXP = 0x1p12f;
constexpr u32 LARGEST_UNIT = Scaling::ONE + (100 << 23);  // larger factors could overflow

template <bool OF_KEYS, int OPERAND>
constexpr bool PACKS = OF_KEYS ? (OPERAND == 0 ? Config::PACKS_K : Config::PACKS_V)
                               : (OPERAND == 0 ? Config::PACKS_Q : Config::PACKS_GRADIENT);

using Run = Vector<f32, RUN>;

DEVICE int my_column() { return threadIdx.x % LANES * RUN; }
DEVICE f32 not_a_number() { return __uint_as_float(0x7fffffff); }
DEVICE u32 magnitude_bits(f32 value) { return __float_as_uint(value) & 0x7fffffff; }
DEVICE u32 larger(u32 a, u32 b) { return max(a, b); }

// This lane's part of a token, or zeros.
template <int DIM> DEVICE Run load_run(const Element* token, bool is_wanted) {
  constexpr int W = Config::IN_VECTORS ? 16 / sizeof(Element) : 1;
  Run run;
  UNROLL for (int i = 0; i < RUN; i += W) {
    Packed<Element, W> part = {};
    if (is_wanted && my_column() + i < DIM) part.load(token + my_column() + i);
    UNROLL for (int j = 0; j < W; ++j) run[i + j] = part.wide(j);
  }
  return run;
}

// The bits of the token's largest magnitude, where NaN is the largest of all.
DEVICE u32 largest_of(const Run& run) {
  u32 largest = 0;
  UNROLL for (f32 value : run.values) largest = max(largest, magnitude_bits(value));
  return across_lanes(largest, LANES, larger);
}

// A float's bits are a piecewise linear logarithm, which can only overstate the depth.
template <int DIM> DEVICE u32 depth_of(const Run& run, Scaling scaling) {
  u32 sum = 0;
  UNROLL for (int i = 0; i < RUN; ++i) {
    const u32 depth = (scaling.unit - magnitude_bits(run[i])) / ((1 << 23) / DEPTH_STEPS);
    if (my_column() + i < DIM) sum += min(depth, u32(DEEPEST_ELEMENT));
  }
  return sum_across_lanes(sum, LANES) / DIM;
}

// Packs one operand of the block's tokens, and keeps the greatest depth among them.
template <bool OF_KEYS, int OPERAND> struct Packer {
  static constexpr int DIM = DIM_OF<OPERAND>, PITCH = ceil_div(DIM, RUN) * RUN;
  static constexpr int NUMBER = 2 * OF_KEYS + OPERAND;
  u32 deepest = 0;

  template <class P> DEVICE void pack(const P& p, Head head, int token, Run run) {
    if constexpr (!PACKS<OF_KEYS, OPERAND>) return;
    const i64 tokens = token_count<OF_KEYS>(p);
    if constexpr (IS_SCALED) {
      const u32 largest = largest_of(run);
      const Scaling scaling(largest);
      if constexpr (!IS_FALLBACK) {
        // A factor of NaN sends all that this token touches to plain arithmetic.
        const bool is_in_range = scaling.unit <= LARGEST_UNIT;
        const u32 depth = depth_of<DIM>(run, scaling);
        if (largest && is_in_range) deepest = max(deepest, depth);
        if (token < tokens && my_column() == 0)
          statistic<OF_KEYS>(p, head, FACTOR + OPERAND)[token] =
              is_in_range ? scaling.down() : not_a_number();
      }
      UNROLL for (f32& value : run.values) value *= scaling.up();
    }
    if (token >= tokens || my_column() >= PITCH) return;
    const i64 first_plane = flat_number<OF_KEYS>(p, head) * PLANES;
    UNROLL for (int piece = 0; piece < PIECES; ++piece) {
      bf16* to = p.packed[NUMBER] + ((first_plane + piece) * tokens + token) * PITCH + my_column();
      store_vector(reinterpret_cast<u32*>(to), take_run_pieces<Piece>(run));
    }
  }

  template <class P> DEVICE void report_depth(const P& p, Head head) const {
    if constexpr (IS_SCALED && !IS_FALLBACK) {
      const u64 of_warp = across_lanes(deepest, WARP, larger);
      if (threadIdx.x % WARP == 0)
        atomicMax(p.depths + 4 * flat_number<true>(p, head) + NUMBER, of_warp);
    }
  }
};

// Finds a query's peak and total again, from the scores that repair.cuh will compute. The whole
// warp must call this.
DEVICE void normalise_plainly(const Parameters& p, Head head, int query, int length) {
  const KeyRange keys = Head::band_of(p, query, length);
  f32 peak = no_score(), total = 0;
  NO_UNROLL for (int key = keys.first + threadIdx.x % WARP; key < keys.end; key += WARP) {
    const f32 score = plain_score(p, head, query, key, length), new_peak = greater(peak, score);
    total = fma(total, weigh(peak, new_peak), weigh(score, new_peak));
    peak = new_peak;
  }
  const f32 whole_peak = across_lanes(peak, WARP, greater);
  total = sum_across_lanes(total * weigh(peak, whole_peak), WARP);
  if (threadIdx.x % WARP == 0) {
    statistic<false>(p, head, PEAK)[query] = whole_peak;
    statistic<false>(p, head, LOG_TOTAL)[query] = log(total);
  }
}

// Stores the statistics from SHIFT on. The whole warp must call this.
DEVICE void describe_query(const Parameters& p, Head head, int query, int length, bool is_used,
                           const Run& gradient) {
  const bool stores = query < p.queries && my_column() == 0;
  const Element* row = head.in(p.result, head.number) + query * p.result.token_stride;
  const Run result = load_run<VALUE_DIM>(row, is_used);
  f32 log_sum_exp = stores ? p.log_sum_exp[flat_number<false>(p, head) * p.queries + query] : 0;
  if (Config::HAS_MASK && !is_used) log_sum_exp = no_score();
  f32 delta = 0;
  UNROLL for (int i = 0; i < RUN; ++i) delta = fma(gradient[i], result[i], delta);
  delta = sum_across_lanes(delta, LANES);

  // A log-sum-exp of +inf makes all of a query's weights zero. That suits one that sees no key. It
  // also saves the plain arithmetic for one whose gradient is zero, as that of padding usually is.
  const bool has_gradient = largest_of(gradient) != 0;
  const bool sees_keys = log_sum_exp != no_score();
  const bool is_large = sees_keys && fabs(log_sum_exp) > LARGEST_LOG_SUM_EXP;
  const bool is_plain = is_large && has_gradient;
  if (!sees_keys || is_large) log_sum_exp = -no_score();
  if (stores) {
    statistic<false>(p, head, SHIFT)[query] = is_plain ? not_a_number() : log_sum_exp * LOG2_E;
    statistic<false>(p, head, DELTA)[query] = sees_keys ? delta : 0;
    if (!is_plain) {
      statistic<false>(p, head, PEAK)[query] = log_sum_exp;
      statistic<false>(p, head, LOG_TOTAL)[query] = 0;
    }
  }
  NO_UNROLL for (u32 lanes = __ballot_sync(ALL_LANES, is_plain); lanes; lanes &= lanes - 1)
    normalise_plainly(p, head, __shfl_sync(ALL_LANES, query, __ffs(lanes) - 1), length);
}

template <bool OF_KEYS> DEVICE void prepare(const Parameters& p, u32 block) {
  const u32 blocks_per_head = ceil_div<u32>(token_count<OF_KEYS>(p), TOKENS);
  const Head head = head_at(p, block / blocks_per_head * (OF_KEYS ? p.heads_per_key_head : 1));
  if constexpr (IS_FALLBACK)
    if (!takes_head(p, head)) return;
  const int length = head.length(p), end = OF_KEYS ? length : p.queries;
  Packer<OF_KEYS, 0> first_packer;
  Packer<OF_KEYS, 1> second_packer;
  NO_UNROLL for (int done = 0; done < TOKENS; done += TEAMS) {
    const int token = block % blocks_per_head * TOKENS + done + threadIdx.x / LANES;
    // Keys past the length, and tokens that a mask hides, may hold anything. They become zeros.
    const bool is_used = token < end && !is_hidden<OF_KEYS>(p, head, token, length);
    const Run first = load_run<KEY_DIM>(elements_of<OF_KEYS, 0>(p, head, token),
                                        PACKS<OF_KEYS, 0> && is_used);
    const Run second = load_run<VALUE_DIM>(elements_of<OF_KEYS, 1>(p, head, token), is_used);
    if constexpr (!OF_KEYS && !IS_FALLBACK) describe_query(p, head, token, length, is_used, second);
    first_packer.pack(p, head, token, first);
    second_packer.pack(p, head, token, second);
  }
  first_packer.report_depth(p, head), second_packer.report_depth(p, head);
}

extern "C" __global__ void __launch_bounds__(THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  if (blockIdx.x < p.query_blocks) prepare<false>(p, blockIdx.x);
  else if constexpr (Config::PACKS_K || Config::PACKS_V)
    prepare<true>(p, blockIdx.x - p.query_blocks);
}
