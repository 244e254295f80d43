// Recomputes one query key by key, after the tiled code gave a result that cannot be trusted. A
// product of tiles multiplies the values of hidden keys by zero, so a NaN among them would reach
// the result. Splitting into pieces also turns Inf into NaN.
#pragma once
#include "attention/problem.cuh"

// The whole warp must call this. Each lane takes a key for the scores, and then columns for the
// sums.
DEVICE void attend_plainly(const Parameters& p, Head head, int query, int length) {
  const int lane = threadIdx.x % WARP;
  const KeyRange keys = head.keys_of(p, query, length);
  const Element* q = head.in(p.q, head.number) + query * p.q.token_stride;
  const Element *k = head.in(p.k, head.key_head(p)), *v = head.in(p.v, head.key_head(p));
  const Dropout dropout(p, head.batch);
  constexpr int COLUMNS = ceil_div(VALUE_DIM, WARP);
  Real peak = no_score(), total = 0, sums[COLUMNS] = {};
  NO_UNROLL for (int first = keys.first; __any_sync(ALL_LANES, first < keys.end && total == total);
                 first += WARP) {
    const Real addend = head.addend(p, query, keys, first + lane);
    const Element* key = k + (first + lane) * p.k.token_stride;
    Real product = 0;
    if (addend != no_score())
      _Pragma("unroll 4") for (int d = 0; d < KEY_DIM; ++d)
        product = fma(widen(q[d]), widen(key[d]), product);
    const Real score = score_of(product, p.scale.value, addend);
    const Real new_peak = greater(peak, across_lanes(score, WARP, greater));
    const Real fade = weigh(peak, new_peak), weight = weigh(score, new_peak);
    peak = new_peak;
    total = fma(total, fade, sum_across_lanes(weight, WARP));
    const Real kept = dropout.applied(weight, head.number, query, first + lane);
    Real step[COLUMNS] = {};
    NO_UNROLL for (u32 seen = __ballot_sync(ALL_LANES, score != no_score()); seen;
                   seen &= seen - 1) {
      const int other = __ffs(seen) - 1;
      const Real its_weight = __shfl_sync(ALL_LANES, kept, other);
      const Element* value = v + (first + other) * p.v.token_stride + lane;
      UNROLL for (int c = 0; c < COLUMNS; ++c)
        if (c * WARP + lane < VALUE_DIM) step[c] = fma(its_weight, widen(value[c * WARP]), step[c]);
    }
    UNROLL for (int c = 0; c < COLUMNS; ++c) sums[c] = fma(sums[c], fade, step[c]);
  }
  UNROLL for (int c = 0; c < COLUMNS; ++c)
    if (c * WARP + lane < VALUE_DIM)
      head.store_mean(p, query, c * WARP + lane, sums[c], peak, total);
}
