// With SCALES, the producer checks each tile's rows, and sends their exponents with its first
// stage. Exponents of 0 say that the tile falls back.
#pragma once
#include "gemm/hopper/ring.cuh"

static_assert(!Config::SCALES || !TAKE_TURNS, "both warpgroups must read the first stage");

// A lane's share of the summaries of COUNT rows. Past the edge, the last row stands in.
template <int COUNT> struct Summaries {
  RowSummary of[COUNT / WARP];

  template <class Operand> DEVICE Summaries(const Operand& rows, int batch, int first, int count) {
    const int mine = first + threadIdx.x % WARP;
    UNROLL for (int i = 0; i < COUNT / WARP; ++i)
      of[i] = summary_of(rows, batch, lesser(mine + i * WARP, count - 1));
  }

  DEVICE RowSummary worst() const {
    RowSummary result = {};
    UNROLL for (RowSummary each : of) result = worse_of(result, each);
    return across_lanes(result, WARP, worse_of);
  }

  DEVICE void send(u8* to, int first, int count, bool is_scaled) const {
    UNROLL for (int i = 0; i < COUNT / WARP; ++i)
      if (const u32 at = i * WARP - first; at < count)
        to[at + threadIdx.x % WARP] = is_scaled ? of[i].exponent : 0;
  }
};

// The blocks of a cluster share B's stages, so each checks the rows of both.
struct TileCheck {
  int first_row = blockIdx.x % CLUSTER * TILE_M;
  Summaries<TILE_M * CLUSTER> rows;
  Summaries<TILE_N> columns;
  bool passes = __any_sync(ALL_LANES, suit_float16(rows.worst(), columns.worst()));

  template <class P> DEVICE TileCheck(const P& product, const Work& work, const Sizes& sizes)
      : rows(product.a_summaries, work.batch, work.row - first_row, sizes.m),
        columns(product.b_summaries, work.batch, work.column, sizes.n) {}

  DEVICE void send(u8* to) const {
    rows.send(to, first_row, TILE_M, passes);
    columns.send(to + TILE_M, 0, TILE_N, passes);
    __syncwarp();
  }
};

// A consumer's two rows, and four of the columns that its warp holds.
struct TileScales {
  f32 of_rows[2];
  u32 column_exponents;

  // Returns whether the tile is scaled.
  DEVICE bool receive(const Ring& ring, int warp_row) {
    barrier_wait(ring.filled(ring.slot), ring.phase);
    const u8* exponents = ring.exponents(ring.slot);
    const int lane = threadIdx.x % WARP, row = warp_row + row_of_lane<EVEN_ROWS_FIRST>(lane);
    UNROLL for (int i = 0; i < 2; ++i) of_rows[i] = scale_for(exponents[row + i * 8]);
    column_exponents = reinterpret_cast<const u32*>(exponents + TILE_M)[lane % (TILE_N / 4)];
    return __any_sync(ALL_LANES, column_exponents != 0);
  }

  DEVICE void undo(f32 (&accumulators)[ACCUMULATORS]) const {
    const int pair = threadIdx.x % 4;
    UNROLL for (int i = 0; i < ACCUMULATORS; i += 4) {
      const u32 two = __shfl_sync(ALL_LANES, column_exponents, i / 2 + pair / 2) >> pair % 2 * 16;
      UNROLL for (int j = 0; j < 4; ++j) {
        const f32 row = __uint_as_float(0x7f000000 - __float_as_uint(of_rows[j / 2]));  // inverted
        accumulators[i + j] = accumulators[i + j] * row * inverse_scale_for(u8(two >> j % 2 * 8));
      }
    }
  }
};
