// A query's partial result over some of its keys. In memory it is VALUE_DIM weighted sums, then the
// peak score, and then the total weight.
#pragma once
#include "attention/problem.cuh"

constexpr int PEAK = VALUE_DIM, TOTAL = VALUE_DIM + 1, PARTIAL_SIZE = VALUE_DIM + 2;

// One column of a partial result.
struct Partial {
  Real sum, peak, total;

  DEVICE void put(Real* partial, int column) const {
    partial[column] = sum;
    if (column == 0) partial[PEAK] = peak, partial[TOTAL] = total;
  }
};

// Combines one column of `count` partial results, rescaling each to their common peak.
DEVICE Partial join(const Real* partials, int count, int column) {
  Partial whole = {0, no_score(), 0};
  _Pragma("unroll 16") for (int i = 0; i < count; ++i)
    whole.peak = greater(whole.peak, partials[i * PARTIAL_SIZE + PEAK]);
  _Pragma("unroll 16") for (int i = 0; i < count; ++i) {
    const Real* partial = partials + i * PARTIAL_SIZE;
    const Real weight = weigh(partial[PEAK], whole.peak);
    whole.sum = fma(partial[column], weight, whole.sum);
    whole.total = fma(partial[TOTAL], weight, whole.total);
  }
  return whole;
}
