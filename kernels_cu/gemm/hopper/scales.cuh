// The scaled route (SCALES). The producers check the summaries of each tile's rows of A and B, and
// send their exponents to the consumers, which undo the scaling after the last step. Exponents of 0
// tell the consumers that the tile falls back to bfloat16 pieces.
#pragma once
#include "gemm/hopper/ring.cuh"

// A lane's share of the summaries of COUNT rows. Past the edge, the last row stands in.
template <int COUNT> struct Summaries {
  RowSummary of[COUNT / WARP];

  template <class Operand> DEVICE Summaries(const Operand& rows, int batch, int first, int count) {
    const int mine = first + threadIdx.x % WARP;
    UNROLL for (int i = 0; i < COUNT / WARP; ++i)
      of[i] = summary_of(rows, batch, lesser(mine + i * WARP, count - 1));
  }

  DEVICE RowSummary worst() const {
    const auto largest = [&](u8 RowSummary::*field) {
      u32 mine = 0;
      UNROLL for (const RowSummary& each : of) mine = max(mine, u32(each.*field));
      return u8(__reduce_max_sync(ALL_LANES, mine));
    };
    return {0, largest(&RowSummary::zeros), largest(&RowSummary::depth),
            largest(&RowSummary::mean)};
  }

  DEVICE void send(u8* to, bool is_scaled) const {
    UNROLL for (int i = 0; i < COUNT / WARP; ++i)
      to[i * WARP + threadIdx.x % WARP] = is_scaled ? of[i].exponent : 0;
  }
};

// Blocks that multicast B must agree on its format, so each checks the rows of both.
constexpr int CHECKED_ROWS = TILE_M * SHARERS;
DEVICE int first_own_row() { return blockIdx.x % SHARERS * TILE_M; }

struct TileCheck {
  Summaries<CHECKED_ROWS> rows;
  Summaries<TILE_N> columns;
  bool passes =
      __any_sync(ALL_LANES, suit_float16(rows.worst(), columns.worst(), Config::MAGNIFIES_SECOND));

  template <class P> DEVICE TileCheck(const P& product, const Work& work, const Sizes& sizes)
      : rows(product.a_summaries, work.batch, work.row - first_own_row(), sizes.m),
        columns(product.b_summaries, work.batch, work.column, sizes.n) {}

  DEVICE void send(const Ring& ring, u32 phase) const {
    barrier_wait(ring.exponents_read(), phase ^ 1);
    rows.send(ring.exponents(), passes);
    columns.send(ring.exponents() + CHECKED_ROWS, passes);
    barrier_arrive(ring.exponents_sent());
  }
};

// What a consumer thread holds: the scales of its two rows, and the exponents of four of the tile's
// columns. It gets the other columns' by shuffles.
struct TileScales {
  f32 of_rows[2];
  u32 column_exponents, phase = 0;

  // Returns whether the tile is scaled.
  DEVICE bool receive(const Ring& ring, int warp_row) {
    barrier_wait(ring.exponents_sent(), phase);
    phase ^= 1;
    const u8* exponents = ring.exponents();
    const int lane = threadIdx.x % WARP;
    const int row = first_own_row() + warp_row + row_of_lane<EVEN_ROWS_FIRST>(lane);
    UNROLL for (int i = 0; i < 2; ++i) of_rows[i] = scale_for(exponents[row + i * 8]);
    column_exponents = reinterpret_cast<const u32*>(exponents + CHECKED_ROWS)[lane % (TILE_N / 4)];
    barrier_arrive(ring.exponents_read());
    return __any_sync(ALL_LANES, column_exponents != 0);
  }

  DEVICE void undo(f32 (&accumulators)[ACCUMULATORS]) const {
    const int pair = threadIdx.x % 4;
    UNROLL for (int i = 0; i < ACCUMULATORS; i += 4) {
      const u32 two = __shfl_sync(ALL_LANES, column_exponents, i / 2 + pair / 2) >> pair % 2 * 16;
      UNROLL for (int j = 0; j < 4; ++j) {
        // Negating the exponent gives the reciprocal of a power of two.
        const f32 row = __uint_as_float(0x7f000000 - __float_as_uint(of_rows[j / 2]));
        accumulators[i + j] = accumulators[i + j] * row * inverse_scale_for(u8(two >> j % 2 * 8));
      }
    }
  }
};
