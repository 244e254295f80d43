// Decides which weights dropout keeps. ops/attention/dropout.py explains the hash, and must agree
// with this bit for bit.
#pragma once
#include "common/across_lanes.cuh"

template <class P> constexpr bool HAS_DROPOUT = requires(P p) { p.seed; };

// The factor on the weights that are kept. The parameter holds its bits.
template <class Real, class P> DEVICE Real kept_factor(const P& p) {
  Real factor = 1;
  if constexpr (HAS_DROPOUT<P>) {
    const i64 bits = p.kept_factor;
    memcpy(&factor, &bits, sizeof(Real));
  }
  return factor;
}

// The dropout of one sequence. Without dropout it keeps every weight, and compiles to nothing.
struct Dropout {
  u32 head_stream = 0, key_stream = 0, threshold = 0;

  template <class P> DEVICE Dropout(const P& p, u32 batch) {
    if constexpr (HAS_DROPOUT<P>) {
      const u64 seed = *p.seed;
      head_stream = hashed(u32(seed >> 32), batch), key_stream = hashed(u32(seed), batch);
      threshold = u32(p.dropout_threshold);
    }
  }

  DEVICE static u32 hashed(u32 stream, u32 number) {
    u32 word = stream + (number + 1) * 0x9E3779B9u;
    word = (word ^ word >> 16) * 0x85EBCA6Bu;
    word = (word ^ word >> 13) * 0xC2B2AE35u;
    return word ^ word >> 16;
  }
  DEVICE u32 query_word(u32 head, int query) const {
    return hashed(hashed(head_stream, head), query) | 1;
  }
  DEVICE u32 key_word(int key) const { return hashed(key_stream, key) | 1; }

  // Returns `weight`, or zero if it is dropped.
  template <class Real> DEVICE Real applied(Real weight, u32 head, int query, int key) const {
    if constexpr (!HAS_DROPOUT<Parameters>) return weight;
    return query_word(head, query) * key_word(key) > threshold ? weight : 0;
  }

  // Calls `f(i, is_kept)` for each of a lane's results in a tensor-core product of COLUMNS columns.
  // The lane has two rows, with the words `rows`. Eight lanes need each column's word, so one
  // computes it and the others get it by a shuffle. The whole warp must call this.
  template <int COLUMNS, class Word, class F>
  DEVICE void for_each_in_tile(const u32 (&rows)[2], Word word_of_column, F f) const {
    static_assert(COLUMNS % WARP == 0);
    const int lane = threadIdx.x % WARP;
    UNROLL for (int done = 0; done < COLUMNS; done += WARP) {
      const u32 own = word_of_column(done + lane);
      UNROLL for (int c = 0; c < 8; ++c) {
        const u32 column = __shfl_sync(ALL_LANES, own, c / 2 * 8 + lane % 4 * 2 + c % 2);
        UNROLL for (int r = 0; r < 2; ++r)
          f(done / 2 + c / 2 * 4 + r * 2 + c % 2, rows[r] * column > threshold);
      }
    }
  }
};
