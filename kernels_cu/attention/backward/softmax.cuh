// The softmax and its gradient for a warp's 16 resident tokens, in the registers of its tensor-core
// products. A lane holds two of those rows, and two neighbours out of every eight columns.
#pragma once
#include "attention/backward/rings.cuh"
#include "tile/pieces.cuh"

constexpr int SCORES = TILE_N / 2, WEIGHT_SLICES = TILE_N / 16;
using Scores = f32[SCORES];

DEVICE constexpr int row_of_score(int i) { return i / 2 % 2; }
DEVICE constexpr int column_of_score(int i) { return i / 4 * 8 + i % 2; }  // past the lane's first
DEVICE int first_column_of_lane() { return threadIdx.x % 4 * 2; }

// Returns `value`. The compiler cannot hoist what is computed from it out of the main loop, where
// it would hold registers all the time.
DEVICE int not_hoisted(int value) {
  u32 pinned[1] = {u32(value)};
  pin(pinned);
  return pinned[0];
}

// The statistic of the streamed token in the column of score i.
DEVICE f32 of_column(StreamedStage stage, int plane, int i) {
  return load_vector<2>(stage.statistics(plane) + first_column_of_lane() + i / 4 * 8)[i % 2];
}

// A tile of P or of dS, as the A of the product that sums the streamed OPERAND.
template <int OPERAND> struct Weights {
  u32 pieces[PIECES][WEIGHT_SLICES][4];
  f32 factors[2];  // by which each row of the product must be multiplied, if IS_SCALED

  // If IS_SCALED, each weight takes over the factor of the token that it will multiply. Each row of
  // the tile is then scaled as a token is. Underflow thus changes a term by at most 2^-38 of the
  // largest term in its row of the result.
  DEVICE void pack(Scores& values, StreamedStage stage) {
    if constexpr (IS_SCALED) {
      f32 largest[2] = {}, up[2];
      UNROLL for (int i = 0; i < SCORES; ++i) {
        values[i] *= of_column(stage, FACTOR + OPERAND, i);
        largest[row_of_score(i)] = greater(largest[row_of_score(i)], fabs(values[i]));
      }
      UNROLL for (int r = 0; r < 2; ++r) {
        const Scaling scaling(__float_as_uint(across_lanes(largest[r], 4, greater)));
        up[r] = scaling.up(), factors[r] = scaling.down();
      }
      UNROLL for (int i = 0; i < SCORES; ++i) values[i] *= up[row_of_score(i)];
    }
    UNROLL for (int i = 0; i < SCORES; i += 2)
      UNROLL for (int piece = 0; piece < PIECES; ++piece)
        pieces[piece][i / 8][i / 2 % 4] = take_pieces<Piece>(values[i], values[i + 1]);
    UNROLL for (auto& piece : pieces) UNROLL for (auto& slice : piece) pin(slice);
  }
};

struct SoftmaxGradient {
  const Parameters& p;
  int first_row;         // the first of the warp's 16
  f32 of_rows[PEAK][2];  // the statistics of the lane's two rows
  Dropout dropout;

  template <class P>
  DEVICE SoftmaxGradient(const P& p, Head head, int first_row)
      : p(p), first_row(first_row), dropout(p, head.batch) {
    UNROLL for (int r = 0; r < 2; ++r) {
      const int token = min(row(r), token_count<FOR_KEYS>(p) - 1);
      of_rows[FACTOR][r] = of_rows[SECOND_FACTOR][r] = 1;
      if constexpr (IS_SCALED || !FOR_KEYS)
        UNROLL for (int plane = FIRST_PLANE; plane < (FOR_KEYS ? SHIFT : PEAK); ++plane)
          of_rows[plane][r] = statistic<FOR_KEYS>(p, head, plane)[token];
      of_rows[FACTOR][r] *= p.scale.value * LOG2_E;
      if constexpr (HAS_DROPOUT<P>) of_rows[SECOND_FACTOR][r] *= kept_factor<f32>(p);
    }
  }

  DEVICE int row(int r) const { return first_row + threadIdx.x % WARP / 4 + 8 * r; }

  DEVICE f32 of_query(StreamedStage stage, int plane, int i) const {
    return FOR_KEYS ? of_column(stage, plane, i) : of_rows[plane][row_of_score(i)];
  }

  // Undoes the scaling of a product of tokens, and subtracts a statistic of its query.
  template <int OPERAND> DEVICE f32 less(f32 product, StreamedStage stage, int plane, int i) const {
    if constexpr (IS_SCALED) product *= of_column(stage, FACTOR + OPERAND, i);
    return fma(product, of_rows[FACTOR + OPERAND][row_of_score(i)], -of_query(stage, plane, i));
  }

  DEVICE TokenRange partners_of_row(const Work& work, int row) const {
    return partners_of<FOR_KEYS>(p, work.head, not_hoisted(row), work.length);
  }

  // Whether all of the warp's pairs in this tile are seen, with nothing added to their scores.
  // Queries that do not exist need no hiding, since their gradient is zero or is not stored.
  DEVICE bool is_plain(const Work& work) const {
    if constexpr (Config::HAS_MASK) {
      const TokenRange range = partners_of_row(work, first_row + threadIdx.x % 16);
      const int first = work.first_column;
      const bool covers_tile = range.first <= first && first + TILE_N <= range.end;
      return !__any_sync(ALL_LANES, !(range.is_plain && covers_tile));
    }
    constexpr int QUERIES = FOR_KEYS ? TILE_N : 16, KEYS = FOR_KEYS ? 16 : TILE_N;
    const int first_query = FOR_KEYS ? work.first_column : first_row;
    const int first_key = FOR_KEYS ? first_row : work.first_column;
    const auto sees_all = [&](int offset) {
      const int query = min(first_query + offset, int(p.queries) - 1);
      const KeyRange keys = work.head.keys_of(p, query, work.length);
      return keys.is_plain && keys.first <= first_key && first_key + KEYS <= keys.end;
    };
    return sees_all(0) && sees_all(QUERIES - 1);
  }

  // Hides the pairs that causality, the window or the length hides.
  DEVICE void apply_band(Scores& exponents, const Work& work) const {
    UNROLL for (int i = 0; i < SCORES; ++i) {
      const int column = work.first_column + first_column_of_lane() + column_of_score(i);
      const int key = FOR_KEYS ? row(row_of_score(i)) : column;
      const int query = FOR_KEYS ? column : row(row_of_score(i));
      const KeyRange keys = Head::band_of(p, query, work.length);
      if (key < keys.first || key >= keys.end) exponents[i] = no_score();
    }
  }

  // Hides the pairs outside each row's range. The mask is read only if the ranges do not say all.
  template <class P> DEVICE void apply_mask(const P& p, Scores& exponents, const Work& work) const {
    const TokenRange ranges[2] = {partners_of_row(work, row(0)), partners_of_row(work, row(1))};
    const int mine = work.first_column + first_column_of_lane();
    const auto is_in_range = [&](int i) {
      const TokenRange& range = ranges[row_of_score(i)];
      return column_of_score(i) >= range.first - mine && column_of_score(i) < range.end - mine;
    };
    if (!__any_sync(ALL_LANES, !ranges[0].is_plain || !ranges[1].is_plain)) {
      UNROLL for (int i = 0; i < SCORES; ++i)
        if (!is_in_range(i)) exponents[i] = no_score();
      return;
    }
    UNROLL for (int i = 0; i < SCORES; ++i) {
      const int token = min(row(row_of_score(i)), token_count<FOR_KEYS>(p) - 1);
      const int column = mine + column_of_score(i);
      const auto* entries =
          row_of(p.mask, work.head.batch, work.head.number, FOR_KEYS ? column : token);
      const int key = FOR_KEYS ? token : column;
      const f32 addend = is_in_range(i) ? mask_addend<f32>(p.mask, entries, key) : no_score();
      if constexpr (Config::MASK_ADDS) exponents[i] = fma(addend, LOG2_E, exponents[i]);
      if (addend == no_score()) exponents[i] = no_score();
    }
  }

  // Turns the products of q and k into the weights P.
  template <class P>
  DEVICE void weigh(const P& p, Scores& scores, StreamedStage stage, const Work& work,
                    bool is_plain) const {
    UNROLL for (int i = 0; i < SCORES; ++i) scores[i] = less<0>(scores[i], stage, SHIFT, i);
    if (!is_plain) {
      if constexpr (Config::HAS_MASK) apply_mask(p, scores, work);
      else apply_band(scores, work);
    }
    UNROLL for (f32& score : scores) score = hardware_exp2(score);
  }

  // Turns dP into dS. With dropout, it also zeroes the weights that are dropped. Those that are
  // kept get their factor later, in store.cuh.
  DEVICE void differentiate(Scores& gradients, Scores& weights, StreamedStage stage,
                            const Work& work) const {
    const auto at = [&](int i, bool is_kept) {
      gradients[i] = weights[i] * less<1>(is_kept ? gradients[i] : 0, stage, DELTA, i);
      if (FOR_KEYS && !is_kept) weights[i] = 0;
    };
    if constexpr (HAS_DROPOUT<Parameters>) {
      const auto word = [&](bool is_key, int token) {
        return is_key ? dropout.key_word(token) : dropout.query_word(work.head.number, token);
      };
      const int first = not_hoisted(row(0));
      const u32 rows[2] = {word(FOR_KEYS, first), word(FOR_KEYS, first + 8)};
      dropout.for_each_in_tile<TILE_N>(
          rows, [&](int column) { return word(!FOR_KEYS, work.first_column + column); }, at);
    } else {
      UNROLL for (int i = 0; i < SCORES; ++i) at(i, true);
    }
  }
};
