// What the attention kernels share: which keys a query sees, and how scores become weights.
// ops/attention/emitter.py declares their parameters.
//
// All use an online softmax. For each query they keep the `peak`, which is the greatest score so
// far, the `total` of the weights exp(score - peak), and the `sums` of the weighted values. When
// the peak rises, the total and the sums are rescaled by exp(old peak - new peak), called the
// `fade`. The result is sums / total. Dropout leaves weights out of the sums, but not the total.
#pragma once
#include "attention/dropout.cuh"
#include "attention/mask.cuh"
#include "common/across_lanes.cuh"
#include "ptx/approximate.cuh"

using Element = Config::Element;
using Real = Wide<Element>;
constexpr int KEY_DIM = Config::KEY_DIM, VALUE_DIM = Config::VALUE_DIM;
constexpr f32 LOG2_E = 1.4426950408889634f;
template <class P> constexpr bool GIVES_LOG_SUM_EXP = requires(P p) { p.log_sum_exp; };

DEVICE Real no_score() { return minus_infinity<Real>(); }
DEVICE Real greater(Real a, Real b) { return fmax(a, b); }

// exp(score - peak), and 0 for a hidden key even if the peak is -inf too.
DEVICE Real weigh(Real score, Real peak) {
  if (score == no_score()) return 0;
  return is_same<Real, f32> ? hardware_exp2((score - peak) * LOG2_E) : exp(score - peak);
}

// One head of one sequence. Some methods are templates so that they may name parameters which only
// some configurations have.
struct Head {
  u32 batch, number;

  DEVICE const Element* in(const Heads& heads, u32 head) const {
    return heads.data + batch * heads.batch_stride + head * heads.head_stride;
  }
  DEVICE u32 key_head(const Parameters& p) const { return number / u32(p.heads_per_key_head); }

  // The sequence's number of keys. One that is out of range is reported, and counts as 0.
  template <class P> DEVICE int length(const P& p) const {
    if constexpr (Config::HAS_LENGTH) {
      const i64 count = p.length[batch * p.length_stride];
      if (count >= 0 && count <= p.capacity) return count;
      report(p.failure, count, p.capacity);
      return 0;
    } else {
      return p.capacity;
    }
  }

  // The keys that a query sees, given causality and the window. The mask may hide some of them.
  DEVICE static KeyRange band_of(const Parameters& p, int query, int length) {
    KeyRange keys = {0, length, !Config::HAS_MASK};
    if constexpr (Config::CAUSAL) keys.end = query + 1 + length - int(p.queries);
    if constexpr (Config::HAS_WINDOW) keys.first = max(keys.end, int(p.window)) - int(p.window);
    return keys;
  }

  // The keys that a query sees, given causality, the window and the range of its mask.
  template <class P> DEVICE KeyRange keys_of(const P& p, int query, int length) const {
    KeyRange keys = band_of(p, query, length);
    // With a shortcut (see ops/attention/record.py), the ranges come from a stricter mask than the
    // real one. They apply only if the device has found that the result is the same.
    if constexpr (Config::HAS_SHORTCUT)
      if (!*p.is_shortcut_exact) return keys;
    if constexpr (Config::HAS_MASK_RANGES) {
      const auto unmasked = load_vector<4>(row_of(p.mask_ranges, batch, number, query));
      keys = {max(keys.first, unmasked[0]), min(keys.end, unmasked[1]), unmasked[2] != 0};
    }
    return keys;
  }

  // The keys that any of COUNT queries sees, or {0, 0}. The whole warp must call this.
  template <int COUNT>
  DEVICE KeyRange keys_of_tile(const Parameters& p, int first_query, int length) const {
    const int last = min(first_query + COUNT, int(p.queries)) - 1;
    int first = length, end = 0;
    if constexpr (Config::HAS_MASK_RANGES) {
      UNROLL for (int i = 0; i < COUNT; i += WARP) {
        const int query = min(first_query + i + int(threadIdx.x % WARP), last);
        const KeyRange keys = keys_of(p, query, length);
        if (keys.first < keys.end) first = min(first, keys.first), end = max(end, keys.end);
      }
      first = across_lanes(first, WARP, [](int a, int b) { return min(a, b); });
      end = across_lanes(end, WARP, [](int a, int b) { return max(a, b); });
    } else {
      first = keys_of(p, first_query, length).first, end = keys_of(p, last, length).end;
    }
    // The shuffles tell the compiler that a loop over these keys does not diverge.
    if constexpr (Config::HAS_LENGTH || Config::HAS_MASK_RANGES)
      first = __shfl_sync(ALL_LANES, first, 0), end = __shfl_sync(ALL_LANES, end, 0);
    return first < end ? KeyRange{first, end} : KeyRange{0, 0};
  }

  // What the mask adds to a score. A key that the query does not see gets `no_score`.
  template <class P>
  DEVICE Real addend(const P& p, int query, const KeyRange& keys, int key) const {
    if (key < keys.first || key >= keys.end) return no_score();
    if constexpr (Config::HAS_MASK)
      return mask_addend<Real>(p.mask, row_of(p.mask, batch, number, query), key);
    return 0;
  }

  template <int W, class T, class P>
  DEVICE void store(const P& p, int query, int column, const Vector<T, W>& values) const {
    const Point<4> at = {{batch, number, query, column}};
    p.formula.template apply<W>(at, p.formula.template load<W>(at), values);
  }

  // Stores a query's log-sum-exp, if that is wanted. It is -inf for a query that sees no key.
  template <class P>
  DEVICE void store_log_sum_exp(const P& p, int query, Real peak, Real total) const {
    if constexpr (GIVES_LOG_SUM_EXP<P>)
      p.log_sum_exp[(batch * p.heads + number) * p.queries + query] = peak + log(total);
  }

  // Stores one column of a query's result. The log-sum-exp goes with the first column.
  template <class P>
  DEVICE void store_mean(const P& p, int query, int column, Real sum, Real peak, Real total) const {
    if constexpr (HAS_DROPOUT<P>) sum *= kept_factor<Real>(p);
    store(p, query, column, Vector<Real, 1>{{total == 0 ? 0 : sum / total}});
    if constexpr (GIVES_LOG_SUM_EXP<P>)
      if (column == 0) store_log_sum_exp(p, query, peak, total);
  }
};

DEVICE Head head_at(const Parameters& p, u32 row) {
  return {row / u32(p.heads), row % u32(p.heads)};
}

// A hidden key stays hidden, even if its product with the query is NaN.
DEVICE Real score_of(Real product, Real scale, Real addend) {
  return addend == no_score() ? addend : fma(product, scale, addend);
}
