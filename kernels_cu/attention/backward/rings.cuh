// The shared memory: a ring of resident tiles, and a ring of streamed tiles with their statistics.
// A stage holds both operands of its tokens, and each line of a tile is one token.
#pragma once
#include "attention/backward/work.cuh"
#include "tile/ring.cuh"
#include "tile/tile.cuh"

constexpr int BOX = 64, CONSUMER_WARPS = 4 * GROUPS;
constexpr int RESIDENT_STAGES = Config::RESIDENT_STAGES, STAGES = Config::STAGES;

template <int OPERAND> constexpr int PADDED_DIM = ceil_div(DIM_OF<OPERAND>, BOX) * BOX;
template <int OPERAND, int TOKENS>
using TokenTile = Tile<Piece, TOKENS, PADDED_DIM<OPERAND>, PIECES, false>;
// The same bytes as a streamed TokenTile, for the products that sum over its tokens.
template <int OPERAND> using SummedTile = Tile<Piece, PADDED_DIM<OPERAND>, TILE_N, PIECES, true>;

// The planes of statistics that come with a streamed tile.
constexpr int FIRST_PLANE = IS_SCALED ? FACTOR : SHIFT, END_PLANE = FOR_KEYS ? PEAK : SHIFT;
constexpr bool STREAMS_STATISTICS = FIRST_PLANE < END_PLANE;

constexpr int TOKEN_BYTES = 2 * PIECES * (PADDED_DIM<0> + PADDED_DIM<1>);
constexpr int STREAMED_AT = RESIDENT_STAGES * TILE_M * TOKEN_BYTES;
constexpr int STATISTICS_AT = STREAMED_AT + STAGES * TILE_N * TOKEN_BYTES;
constexpr int STATISTICS_BYTES = (END_PLANE - FIRST_PLANE) * TILE_N * sizeof(f32);
constexpr int BARRIERS_AT = STATISTICS_AT + STAGES * STATISTICS_BYTES;

// One stage of the resident or the streamed ring.
template <bool IS_RESIDENT> struct Stage {
  static constexpr int TOKENS = IS_RESIDENT ? TILE_M : TILE_N;
  u32 base, slot;

  template <int OPERAND> DEVICE u32 tile() const {
    constexpr int FIRST = (IS_RESIDENT ? 0 : STREAMED_AT) + OPERAND * TokenTile<0, TOKENS>::BYTES;
    return base + FIRST + slot * (TOKENS * TOKEN_BYTES);
  }
  DEVICE f32* statistics(int plane) const {
    u8* first = at_shared_address(base + STATISTICS_AT + slot * STATISTICS_BYTES);
    return reinterpret_cast<f32*>(first) + (plane - FIRST_PLANE) * TILE_N;
  }
  DEVICE u32 filled() const {
    return base + BARRIERS_AT + 16 * (slot + (IS_RESIDENT ? 0 : RESIDENT_STAGES));
  }
  DEVICE u32 emptied() const { return filled() + 8; }
  DEVICE void release() const {
    if (threadIdx.x % WARP == 0) barrier_arrive(emptied());
  }
};
using ResidentStage = Stage<true>;
using StreamedStage = Stage<false>;

// Each wait gives the next stage, so a consumer may hold one stage while it waits for another.
template <bool IS_RESIDENT> struct StageRing {
  static constexpr int COUNT = IS_RESIDENT ? RESIDENT_STAGES : STAGES;
  u32 base;
  RingCursor<COUNT> cursor = {};

  DEVICE Stage<IS_RESIDENT> await_emptied() {
    const Stage<IS_RESIDENT> stage = {base, cursor.slot};
    barrier_wait(stage.emptied(), cursor.phase ^ 1);
    return cursor.advance(), stage;
  }
  DEVICE Stage<IS_RESIDENT> await_filled() {
    const Stage<IS_RESIDENT> stage = {base, cursor.slot};
    barrier_wait(stage.filled(), cursor.phase);
    return cursor.advance(), stage;
  }

  // One lane arrives for TMA's copies, and every lane for its share of the statistics.
  DEVICE void initialise() const {
    UNROLL for (u32 slot = 0; slot < COUNT; ++slot) {
      const Stage<IS_RESIDENT> stage = {base, slot};
      barrier_init(stage.filled(), !IS_RESIDENT && STREAMS_STATISTICS ? 1 + WARP : 1);
      barrier_init(stage.emptied(), CONSUMER_WARPS);
    }
  }
};

struct Rings {
  u32 base = first_tile_address();
  StageRing<true> resident{base};
  StageRing<false> streamed{base};
};
