// The attention kernels' operands, and the softmax that is kept up to date as keys arrive.
#pragma once
#include "common/across_lanes.cuh"
#include "common/formula.cuh"

using Element = Config::Element;
using Real = Wide<Element>;
constexpr int KEY_DIM = Config::KEY_DIM, VALUE_DIM = Config::VALUE_DIM;

DEVICE const Element* head_of(const Heads& heads, i64 batch, i64 number) {
  return heads.data + batch * heads.batch_stride + number * heads.head_stride;
}

template <class P> DEVICE int keys_that_count(const P& p) {
  if constexpr (Config::HAS_LENGTH) {
    const i64 count = *p.length;
    if (count >= 0 && count <= p.capacity) return count;
    report(p.failure, count, p.capacity);
    return 0;
  } else {
    return p.capacity;
  }
}

// With several splits of the keys, each leaves its weighted sums, its peak and its total weight.
constexpr int PARTIAL_SIZE = VALUE_DIM + 2;

DEVICE Real no_score() { return -Real(__uint_as_float(0x7f800000)); }
DEVICE Real greater(Real a, Real b) { return fmax(a, b); }

// The weight of `score`, where the greatest so far has weight 1.
DEVICE Real weigh(Real score, Real peak) { return score == no_score() ? 0 : exp(score - peak); }

DEVICE Element weighted_mean(Real sum, Real total) {
  return cast<Element>(total == 0 ? 0 : sum / total);
}
