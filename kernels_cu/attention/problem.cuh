// What every attention kernel is given, and the softmax that is kept up to date as keys arrive.
#pragma once
#include "common/across_lanes.cuh"
#include "common/formula.cuh"

using Element = Config::Element;
using Real = Wide<Element>;
constexpr int KEY_DIM = Config::KEY_DIM, VALUE_DIM = Config::VALUE_DIM;

struct Heads {
  const Element* data;
  i64 batch_stride, head_stride, token_stride;

  DEVICE const Element* head(i64 batch, i64 number) const {
    return data + batch * batch_stride + number * head_stride;
  }
};

struct Attention {
  Heads q, k, v;
  const i64* length;
  Failure* failure;
  i64 heads, heads_per_key_head, queries, capacity;
  Scalar<Real> scale;
  Element* result;

  DEVICE int keys_that_count() const {
    if constexpr (!Config::HAS_LENGTH) return capacity;
    const i64 count = *length;
    if (count >= 0 && count <= capacity) return count;
    report(failure, count, capacity);
    return 0;
  }
};

// With several splits of the keys, each leaves its weighted sums, its peak and its total weight.
struct SplitAttention : Attention {
  i64 splits;
  Real* partials;
};
constexpr int PARTIAL_SIZE = VALUE_DIM + 2;

DEVICE Real no_score() { return -Real(__uint_as_float(0x7f800000)); }
DEVICE Real greater(Real a, Real b) { return fmax(a, b); }

// The weight of `score`, where the greatest so far has weight 1.
DEVICE Real weigh(Real score, Real peak) { return score == no_score() ? 0 : exp(score - peak); }

DEVICE Element weighted_mean(Real sum, Real total) {
  return cast<Element>(total == 0 ? 0 : sum / total);
}
