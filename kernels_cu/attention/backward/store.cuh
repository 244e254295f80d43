// Stores a warp's 16 rows of dq, or of dk and dv, and repairs those that are not finite.
#pragma once
#include "attention/backward/repair.cuh"
#include "attention/backward/softmax.cuh"
#include "tile/result_runs.cuh"

// A lane's part of the gradient of the resident OPERAND.
template <int OPERAND> struct Sums {
  static constexpr int DIM = DIM_OF<OPERAND>, COUNT = PADDED_DIM<OPERAND> / 2;
  f32 values[COUNT] = {};

  // Gives 0 if the lane's part of row r is finite, and otherwise NaN.
  DEVICE f32 probe(int r) const {
    f32 probes[2] = {};
    UNROLL for (int i = 0; i < COUNT; ++i)
      if (row_of_score(i) == r) probes[i % 2] = fma(values[i], 0.0f, probes[i % 2]);
    return probes[0] + probes[1];
  }

  DEVICE void clear(int r) {
    UNROLL for (int i = 0; i < COUNT; ++i)
      if (row_of_score(i) == r) values[i] = 0;
  }

  template <class E> DEVICE void store(E* to, int r, bool is_wanted) const {
    if constexpr (is_half<E> && DIM % 8 == 0) {
      UNROLL for (int first = 0; first < DIM; first += 32) {
        const Vector<E, 8> run = run_of_row<E>(values + first / 2, r);
        const int column = first + threadIdx.x % 4 * 8;
        if (is_wanted && column < DIM) store_vector(to + column, run);
      }
    } else {
      constexpr int W = DIM % 2 ? 1 : 2;
      UNROLL for (int i = 0; i < COUNT; i += W) {
        const int column = first_column_of_lane() + column_of_score(i);
        if (row_of_score(i) != r || !is_wanted || column >= DIM) continue;
        Vector<E, W> run;
        UNROLL for (int j = 0; j < W; ++j) run[j] = cast<E>(values[i + j]);
        store_vector(to + column, run);
      }
    }
  }
};

// `second` is used only if FOR_KEYS. The whole warp must call this.
DEVICE void finish(const Parameters& p, const Work& work, int first_row, Sums<0>& first,
                   Sums<1>& second) {
  UNROLL for (f32& value : first.values) value *= p.scale.value;
  if constexpr (FOR_KEYS && HAS_DROPOUT<Parameters>)
    UNROLL for (f32& value : second.values) value *= kept_factor<f32>(p);
  u32 to_repair = 0;  // bit 4g + r is row g + 8r
  UNROLL for (int r = 0; r < 2; ++r) {
    const int token = first_row + threadIdx.x % WARP / 4 + 8 * r;
    // Padding may hold NaN. It is common, so it must not take the slow way to its zeros.
    if (is_hidden<FOR_KEYS>(p, work.head, token, work.length)) first.clear(r), second.clear(r);
    const f32 probe = first.probe(r) + (FOR_KEYS ? second.probe(r) : 0);
    const bool is_sound = sum_across_lanes(probe, 4) == 0;
    const bool exists = token < token_count<FOR_KEYS>(p);
    first.store(result_of<0>(p, work.head, token), r, exists && is_sound);
    if constexpr (FOR_KEYS) second.store(result_of<1>(p, work.head, token), r, exists && is_sound);
    to_repair |= __ballot_sync(ALL_LANES, exists && !is_sound && threadIdx.x % 4 == r);
  }
  NO_UNROLL for (; to_repair; to_repair &= to_repair - 1) {
    const int bit = __ffs(to_repair) - 1;
    differentiate_plainly(p, work.head, first_row + bit / 4 + bit % 4 * 8, work.length);
  }
}
