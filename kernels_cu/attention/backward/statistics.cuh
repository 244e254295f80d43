// What prepare.cu leaves for the main kernel: a few floats for each token, and a verdict on each
// head. ops/attention/backward.py has the formulas, and backward_cuda.py the order of the launches.
#pragma once
#include "attention/problem.cuh"

// Float32 takes two float16 pieces, or three bfloat16 pieces in the fallback.
constexpr int PIECES = Config::PIECES;
constexpr bool IS_SCALED = PIECES > 1, IS_FALLBACK = PIECES == 3;
using Piece = Either<is_same<Element, f16> || PIECES == 2, f16, bf16>;

// Each token has two operands: q and the result's gradient for a query, and k and v for a key. The
// first of the two has KEY_DIM elements, and the second VALUE_DIM.
template <int OPERAND> constexpr int DIM_OF = OPERAND == 0 ? KEY_DIM : VALUE_DIM;

// A head's statistics are planes of one float for each token. Keys have only the first two.
enum Statistic {
  FACTOR,         // the power of two by which the first operand's pieces must be multiplied
  SECOND_FACTOR,  // the same for the second operand
  SHIFT,          // the log-sum-exp in base 2, or NaN if the query must take plain arithmetic
  DELTA,          // the dot product of the result and its gradient
  PEAK,           // in plain arithmetic, a weight is exp(score - PEAK - LOG_TOTAL)
  LOG_TOTAL,
};
constexpr int QUERY_STATISTICS = 6, KEY_STATISTICS = 2;

DEVICE u32 key_heads(const Parameters& p) { return u32(p.heads) / u32(p.heads_per_key_head); }

// The number of a head among those of all sequences. With OF_KEYS, that of its key head.
template <bool OF_KEYS> DEVICE i64 flat_number(const Parameters& p, Head head) {
  if constexpr (OF_KEYS) return i64(head.batch) * key_heads(p) + head.key_head(p);
  else return head.batch * p.heads + head.number;
}

template <bool OF_KEYS> DEVICE int token_count(const Parameters& p) {
  return OF_KEYS ? p.capacity : p.queries;
}

template <bool OF_KEYS, class P> DEVICE auto* statistic(const P& p, Head head, int plane) {
  const i64 number = flat_number<OF_KEYS>(p, head);
  if constexpr (OF_KEYS) return p.key_statistics + (number * KEY_STATISTICS + plane) * p.capacity;
  else return p.query_statistics + (number * QUERY_STATISTICS + plane) * p.queries;
}

// The elements of one token's operand, as the caller gave them.
template <bool OF_KEYS, int OPERAND>
DEVICE const Element* elements_of(const Parameters& p, Head head, int token) {
  const Heads& heads = OF_KEYS ? (OPERAND == 0 ? p.k : p.v) : (OPERAND == 0 ? p.q : p.gradient);
  return head.in(heads, OF_KEYS ? head.key_head(p) : head.number) + token * heads.token_stride;
}

// Values are scaled so that the largest of them lies just under 2^15, near the top of float16's
// range. Their *unit* is the first power of two above all their magnitudes.
struct Scaling {
  static constexpr u32 ONE = 127 << 23, LOWEST_UNIT = ONE - (100 << 23);
  u32 unit;  // the bits of a float

  DEVICE explicit Scaling(u32 largest_bits)
      : unit(max((largest_bits & 0x7f800000) + (1 << 23), LOWEST_UNIT)) {}
  DEVICE f32 up() const { return __uint_as_float(2 * ONE + (15 << 23) - unit); }
  DEVICE f32 down() const { return __uint_as_float(unit - (15 << 23)); }
};

// Two float16 pieces lose up to 2^-40 units of a value to underflow, so a dot product of two tokens
// with the units U and V loses up to 2^-39 U V dim. Let a token's *depth* be the mean of
// log2(unit / magnitude) over its elements, each counted as 24 at most. The mean of the terms'
// magnitudes is no less than their geometric mean, which is about U V 2^-(sum of both depths). If
// that sum is at most 16, the loss is therefore within about 2^-23 of the sum of those magnitudes.
//
// `p.depths` has four words for each key head: the greatest depth among its tokens of q, the
// gradient, k and v. A token that is all zeros loses nothing, and does not count.
constexpr int DEPTH_STEPS = 256, DEEPEST_ELEMENT = 24 * DEPTH_STEPS;
constexpr int DEEPEST_PAIR = 16 * DEPTH_STEPS;

// Whether this head is for the launches with this kernel's number of pieces.
template <class P> DEVICE bool takes_head(const P& p, Head head) {
  if constexpr (IS_SCALED) {
    const u64* depths = p.depths + 4 * flat_number<true>(p, head);
    const bool falls_back = max(depths[0] + depths[2], depths[1] + depths[3]) > DEEPEST_PAIR;
    return __any_sync(ALL_LANES, falls_back == IS_FALLBACK);  // the vote shows that it is uniform
  } else {
    return true;
  }
}

template <int DIM> DEVICE f32 plain_dot(const Element* a, const Element* b) {
  f32 sum = 0;
  _Pragma("unroll 4") for (int d = 0; d < DIM; ++d) sum = fma(widen(a[d]), widen(b[d]), sum);
  return sum;
}

// One score in plain arithmetic. It has the same bits in every kernel of the backward pass.
DEVICE f32 plain_score(const Parameters& p, Head head, int query, int key, int length) {
  const f32 addend = head.addend(p, query, Head::band_of(p, query, length), key);
  if (addend == no_score()) return addend;
  const f32 product =
      plain_dot<KEY_DIM>(elements_of<false, 0>(p, head, query), elements_of<true, 0>(p, head, key));
  return fma(product, p.scale.value, addend);
}
