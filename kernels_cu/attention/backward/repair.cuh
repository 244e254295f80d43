// Recomputes one token's gradients pair by pair, after the tiled code gave one that is not finite.
// A product of tiles multiplies hidden tokens by zero, so a NaN among them would reach the result.
// prepare.cu also uses NaN to mark the tokens that the tiled code would get wrong.
#pragma once
#include "attention/backward/work.cuh"

// Only keys have a gradient for their second operand here.
constexpr int RESULTS = FOR_KEYS ? 2 : 1;

template <int OPERAND> DEVICE Element* result_of(const Parameters& p, Head head, int token) {
  return row_of(p.results[OPERAND], head.batch, FOR_KEYS ? head.key_head(p) : head.number, token);
}

// A weighted sum of the streamed tokens' operand. Each lane has a few of its columns.
template <int OPERAND> struct PlainSum {
  static constexpr int DIM = DIM_OF<OPERAND>, COLUMNS = ceil_div(DIM, WARP);
  f32 sums[COLUMNS] = {};

  DEVICE static int column(int c) { return c * WARP + threadIdx.x % WARP; }

  // Adds the tokens from `first` on whose bits are set in `seen`. Each lane gives one's weight.
  DEVICE void add(const Parameters& p, Head head, int first, u32 seen, f32 weight) {
    f32 step[COLUMNS] = {};
    NO_UNROLL for (; seen; seen &= seen - 1) {
      const int lane = __ffs(seen) - 1;
      const f32 its_weight = __shfl_sync(ALL_LANES, weight, lane);
      const Element* elements = elements_of<!FOR_KEYS, OPERAND>(p, head, first + lane);
      UNROLL for (int c = 0; c < COLUMNS; ++c)
        if (column(c) < DIM) step[c] = fma(its_weight, widen(elements[column(c)]), step[c]);
    }
    UNROLL for (int c = 0; c < COLUMNS; ++c) sums[c] += step[c];
  }

  DEVICE bool has_numbers() const {
    bool has = false;
    UNROLL for (int c = 0; c < COLUMNS; ++c) has |= column(c) < DIM && !isnan(sums[c]);
    return __any_sync(ALL_LANES, has);
  }

  DEVICE void store(const Parameters& p, Head head, int token) const {
    Element* to = result_of<OPERAND>(p, head, token);
    UNROLL for (int c = 0; c < COLUMNS; ++c)
      if (column(c) < DIM) to[column(c)] = cast<Element>(sums[c]);
  }
};

// The whole warp must call this. Each lane takes one pair of a query and a key, and then columns of
// the sums. It stops early once all the sums are NaN.
DEVICE void differentiate_plainly(const Parameters& p, Head head, int token, int length) {
  const TokenRange queries = queries_of(p, token, token, length);
  const KeyRange keys = Head::band_of(p, token, length);
  const int start = FOR_KEYS ? queries.first : keys.first, end = FOR_KEYS ? queries.end : keys.end;
  const u32 heads = FOR_KEYS ? p.heads_per_key_head : 1, first_head = head.number / heads * heads;
  const Dropout dropout(p, head.batch);
  PlainSum<0> first_sum;
  PlainSum<1> second_sum;
  NO_UNROLL for (u32 number = first_head; number < first_head + heads; ++number) {
    const Head its = {head.batch, number};
    NO_UNROLL for (int first = start; first < end; first += WARP) {
      if (!first_sum.has_numbers() && !(FOR_KEYS && second_sum.has_numbers())) break;
      const int other = first + threadIdx.x % WARP;
      const int query = FOR_KEYS ? other : token, key = FOR_KEYS ? token : other;
      const f32 score = other < end ? plain_score(p, its, query, key, length) : no_score();
      f32 weight = 0, of_product = 0;
      if (score != no_score()) {
        const auto of_query = [&](int plane) { return statistic<false>(p, its, plane)[query]; };
        const f32 of_weight = plain_dot<VALUE_DIM>(elements_of<false, 1>(p, its, query),
                                                   elements_of<true, 1>(p, its, key));
        weight = weigh(score - of_query(PEAK), of_query(LOG_TOTAL));
        const f32 factor = dropout.applied(kept_factor<f32>(p), number, query, key);
        of_product = weight * (of_weight * factor - of_query(DELTA)) * p.scale.value;
        weight *= factor;
      }
      const u32 seen = __ballot_sync(ALL_LANES, score != no_score());
      first_sum.add(p, its, first, seen, of_product);
      if constexpr (FOR_KEYS) second_sum.add(p, its, first, seen, weight);
    }
  }
  first_sum.store(p, head, token);
  if constexpr (FOR_KEYS) second_sum.store(p, head, token);
}
