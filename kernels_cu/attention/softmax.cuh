// The online softmax of a warp's 16 queries, in the registers of its tensor-core products. A lane
// holds two of the queries, and two neighbours out of every eight keys or columns.
// attention/problem.cuh explains peaks, totals and fades.
#pragma once
#include "attention/operands.cuh"
#include "attention/repair.cuh"
#include "tile/result_runs.cuh"

constexpr int SCORES = TILE_N / 2, SUMS = Config::VALUE_COLUMNS / 2;
using Weights = u32[PIECES][WEIGHT_SLICES][4];

// Unless a mask is added to the scores, peaks are taken of the unscaled products, and one FMA both
// scales and shifts a score. That is accurate enough only for a positive scale, and for scaled
// peaks below this. Other queries are recomputed by attend_plainly.
constexpr f32 LARGEST_EXPONENT = 0x1p20f;

struct OnlineSoftmax {
  const Parameters& p;
  Head head;
  int first_query, length;  // `first_query` is the first of the warp's 16
  KeyRange keys[2];
  f32 peaks[2], totals[2] = {}, fades[2];
  Dropout dropout;
  u32 query_words[2];

  DEVICE OnlineSoftmax(const Parameters& p, Head head, int first_query, int length)
      : p(p), head(head), first_query(first_query), length(length), dropout(p, head.batch) {
    UNROLL for (int r = 0; r < 2; ++r)
      keys[r] = head.keys_of(p, existing_query(r), length), peaks[r] = no_score();
    UNROLL for (int r = 0; r < 2; ++r) query_words[r] = dropout.query_word(head.number, query(r));
  }

  DEVICE static constexpr int row_of(int i) { return i / 2 % 2; }
  DEVICE int query(int r) const { return first_query + threadIdx.x % WARP / 4 + 8 * r; }
  DEVICE int existing_query(int r) const { return min(query(r), int(p.queries) - 1); }
  DEVICE f32 to_exponent() const { return Config::MASK_ADDS ? LOG2_E : p.scale.value * LOG2_E; }

  // Applies the mask, and hides the keys outside each query's range. A tile within it skips the
  // tests.
  DEVICE void mask(f32 (&scores)[SCORES], int first_key) const {
    const int mine = first_key + threadIdx.x % 4 * 2;
    const f32 scale = Config::MASK_ADDS ? p.scale.value : 1;
    if (Config::HAS_MASK && __any_sync(ALL_LANES, !keys[0].is_plain || !keys[1].is_plain)) {
      UNROLL for (int i = 0; i < SCORES; ++i) {
        const int r = row_of(i), key = mine + i / 4 * 8 + i % 2;
        scores[i] = score_of(scores[i], scale, head.addend(p, existing_query(r), keys[r], key));
      }
      return;
    }
    if constexpr (Config::MASK_ADDS) UNROLL for (f32& score : scores) score *= scale;
    if (__any_sync(ALL_LANES, first_key + TILE_N > min(keys[0].end, keys[1].end))) {
      UNROLL for (int i = 0; i < SCORES; ++i)
        if (i / 4 * 8 + i % 2 >= keys[row_of(i)].end - mine) scores[i] = no_score();
    }
    if (__any_sync(ALL_LANES, first_key < max(keys[0].first, keys[1].first))) {
      UNROLL for (int i = 0; i < SCORES; ++i)
        if (i / 4 * 8 + i % 2 < keys[row_of(i)].first - mine) scores[i] = no_score();
    }
  }

  // Turns a tile's products into weights. Earlier sums must then be multiplied by `fades`.
  DEVICE void weigh(f32 (&scores)[SCORES], int first_key) {
    mask(scores, first_key);
    const f32 factor = to_exponent();
    f32 most[4] = {peaks[0], scores[1], peaks[1], scores[3]}, shifts[2], added[4];
    UNROLL for (int i = 0; i < SCORES; ++i) most[i % 4] = greater(most[i % 4], scores[i]);
    UNROLL for (int r = 0; r < 2; ++r) {
      const f32 peak = across_lanes(greater(most[2 * r], most[2 * r + 1]), 4, greater);
      const f32 finite = peak == no_score() ? 0 : peak;
      shifts[r] = Config::MASK_ADDS ? finite : finite * factor;
      fades[r] = hardware_exp2(Config::MASK_ADDS ? (peaks[r] - finite) * factor
                                                 : peaks[r] * factor - shifts[r]);
      peaks[r] = peak;
    }
    UNROLL for (int i = 0; i < SCORES; ++i) {
      const f32 shift = shifts[row_of(i)];
      scores[i] = hardware_exp2(Config::MASK_ADDS ? (scores[i] - shift) * factor
                                                  : fma(scores[i], factor, -shift));
      added[i % 4] = i < 4 ? scores[i] : added[i % 4] + scores[i];
    }
    UNROLL for (int r = 0; r < 2; ++r)
      totals[r] = fma(totals[r], fades[r], added[2 * r] + added[2 * r + 1]);
    if constexpr (HAS_DROPOUT<Parameters>)
      dropout.for_each_in_tile<TILE_N>(
          query_words, [&](int column) { return dropout.key_word(first_key + column); },
          [&](int i, bool is_kept) { scores[i] = is_kept ? scores[i] : 0; });
  }

  // Converts weights to 16-bit pieces. A product leaves its result in the lanes just as the next
  // product needs its A, so no shuffle is needed.
  DEVICE static void pack(Weights& weights, f32 (&scores)[SCORES]) {
    UNROLL for (int i = 0; i < SCORES; i += 2)
      UNROLL for (int piece = 0; piece < PIECES; ++piece)
        weights[piece][i / 8][i / 2 % 4] = PIECES == 1 ? pair_of<Piece>(scores[i], scores[i + 1])
                                                       : take_pieces(scores[i], scores[i + 1]);
  }

  DEVICE void fade(f32 (&sums)[SUMS]) const {
    UNROLL for (int i = 0; i < SUMS; ++i) sums[i] *= fades[row_of(i)];
  }

  // Tensor cores truncate as they add, so products of pieces are summed a tile at a time.
  template <int COUNT> DEVICE void fade_and_add(f32* sums, const f32 (&step)[COUNT]) const {
    UNROLL for (int i = 0; i < COUNT; ++i) sums[i] = fma(sums[i], fades[row_of(i)], step[i]);
  }

  // Divides the sums by the total weight, and stores them. Queries whose results are not finite, or
  // whose peak was out of range, are recomputed.
  DEVICE void finish(f32 (&sums)[SUMS]) const {
    u32 to_repair = 0;  // bit 4g + r is query g + 8r
    UNROLL for (int r = 0; r < 2; ++r) {
      const f32 total = sum_across_lanes(totals[r], 4);
      // This also undoes the magnification of the values.
      const f32 factor = kept_factor<f32>(p) * (1 / MAGNIFICATION<PIECES>);
      const f32 share = total == 0 ? 0 : 1 / total * factor;
      f32 probes[2] = {total, 0};
      UNROLL for (int i = 0; i < SUMS; ++i)
        if (row_of(i) == r) probes[i % 2] = fma(sums[i] *= share, 0.0f, probes[i % 2]);
      const bool is_in_range =
          Config::MASK_ADDS ||
          (to_exponent() > 0 &&
           (peaks[r] == no_score() || fabs(peaks[r] * to_exponent()) < LARGEST_EXPONENT));
      const bool is_sound = isfinite(sum_across_lanes(probes[0] + probes[1], 4)) && is_in_range;
      const bool exists = query(r) < p.queries;
      store(sums, r, exists && is_sound);
      if constexpr (GIVES_LOG_SUM_EXP<Parameters>)
        if (exists && is_sound && threadIdx.x % 4 == 0)
          head.store_log_sum_exp(p, query(r), peaks[r] * (Config::MASK_ADDS ? 1 : p.scale.value),
                                 total);
      to_repair |= __ballot_sync(ALL_LANES, exists && !is_sound && threadIdx.x % 4 == r);
    }
    NO_UNROLL for (; to_repair; to_repair &= to_repair - 1) {
      const int bit = __ffs(to_repair) - 1;
      attend_plainly(p, head, first_query + bit / 4 + bit % 4 * 8, length);
    }
  }

  template <class E = Element>
  DEVICE void store(const f32 (&sums)[SUMS], int r, bool is_wanted) const {
    constexpr int W = Config::STORE_WIDTH;
    const int lane = threadIdx.x % 4;
    if constexpr (W == 8) {
      UNROLL for (int first = 0; first < VALUE_DIM; first += 32) {
        const Vector<E, 8> run = run_of_row<E>(sums + first / 2, r);
        const int column = first + 8 * lane;
        if (is_wanted && column < VALUE_DIM) head.store(p, query(r), column, run);
      }
    } else {
      UNROLL for (int i = 0; i < SUMS; i += W) {
        const int column = i / 4 * 8 + lane * 2 + i % 2;
        if (row_of(i) != r || !is_wanted || column >= VALUE_DIM) continue;
        Vector<f32, W> run;
        UNROLL for (int j = 0; j < W; ++j) run[j] = sums[i + j];
        head.store(p, query(r), column, run);
      }
    }
  }
};
