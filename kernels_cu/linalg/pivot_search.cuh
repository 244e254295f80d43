// Finds the row whose element has the largest magnitude. As in LAPACK, the first wins a tie.
#pragma once
#include "common/across_lanes.cuh"
#include "linalg/matrix.cuh"

// Candidates compare as their words do, from the first word on. The words are the bits of the
// magnitude, in which NaN is above every number, and then the complement of the row's position.
struct alignas(16) Candidate {
  static constexpr int WORDS = sizeof(Real) / 4 + 1;
  u32 words[WORDS];
  int row;  // where its block holds it

  // Zeros, as in `Candidate{}`, lose to every row.
  DEVICE static Candidate of(Element element, int position, int row) {
    // The mask below drops the sign of a real element.
    const Real value = IS_COMPLEX ? pivot_size(element) : real_part(element);
    u32 parts[WORDS - 1];
    memcpy(parts, &value, sizeof(Real));
    Candidate candidate;
    UNROLL for (int i = 0; i < WORDS - 1; ++i) candidate.words[i] = parts[WORDS - 2 - i];
    candidate.words[0] &= 0x7fffffff;
    candidate.words[WORDS - 1] = ~u32(position);
    candidate.row = row;
    return candidate;
  }
  DEVICE int position() const { return ~words[WORDS - 1]; }

  DEVICE bool beats(const Candidate& other) const {
    bool wins = false;
    UNROLL for (int i = WORDS - 1; i >= 0; --i)
      wins = words[i] > other.words[i] || (words[i] == other.words[i] && wins);
    return wins;
  }
};

DEVICE u32 largest_in_warp(u32 word) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(ALL_LANES, word);
#else
  return across_lanes(word, WARP, [](u32 a, u32 b) { return max(a, b); });
#endif
}

// The lane that has the best of the warp's candidates. The first word nearly always decides.
DEVICE int best_lane(const Candidate& own) {
  bool is_best = true;
  u32 best_lanes;
  UNROLL for (int i = 0; i < Candidate::WORDS; ++i) {
    is_best &= own.words[i] == largest_in_warp(is_best ? own.words[i] : 0);
    best_lanes = __ballot_sync(ALL_LANES, is_best);
    if (!(best_lanes & (best_lanes - 1))) break;
  }
  return __ffs(best_lanes) - 1;
}

// The number of the best of up to 32 candidates in shared memory. The whole warp must call this.
DEVICE int best_of(const Candidate* candidates, int count) {
  if (count == 1) return 0;
  const int lane = threadIdx.x % WARP;
  return best_lane(lane < count ? candidates[lane] : Candidate{});
}
