// Tiles of q, k and v in shared memory, as the tensor cores read them. Each line is one token.
#pragma once
#include "attention/problem.cuh"
#include "ptx/mma.cuh"
#include "ptx/prefetch.cuh"
#include "tile/pieces.cuh"
#include "tile/tile.cuh"

using Piece = Either<is_same<Element, f16>, f16, bf16>;
constexpr int PIECES = Config::PIECES, TILE_M = Config::TILE_M, TILE_N = Config::TILE_N, BOX = 64;
constexpr int KEY_SLICES = ceil_div(KEY_DIM, 16), WEIGHT_SLICES = TILE_N / 16;

using QueryTile = Tile<Piece, TILE_M, ceil_div(KEY_DIM, BOX) * BOX, PIECES, false>;
using KeyTile = Tile<Piece, TILE_N, ceil_div(KEY_DIM, BOX) * BOX, PIECES, false>;
using ValueTile = Tile<Piece, ceil_div(VALUE_DIM, BOX) * BOX, TILE_N, PIECES, true>;

// Tiles of keys count back from the end of their range, so nothing past it is ever loaded.
DEVICE int tiles_in(const KeyRange& keys) {
  return max(1, ceil_div(keys.end - keys.first, TILE_N));
}

// Loads 16 values of the dim for the warp's 16 queries, as the A fragment of a product.
DEVICE void load_queries(u32 (&fragment)[4], const u8* tile, int warp, int piece, int slice) {
  const int lane = threadIdx.x % WARP;
  load_matrices(fragment, tile + piece * QueryTile::PIECE_BYTES +
                              QueryTile::place(warp * 16 + lane % 16, slice * 16 + lane / 16 * 8));
}

// THREADS threads fill a tile, and split float32 on the way. Tokens outside 0 to `end` are zeros.
template <class T, int DIM, int THREADS> struct TileCopy {
  static constexpr int RUN = 16 / sizeof(Element), LANES = BOX / RUN, LINES = THREADS / LANES;
  static constexpr int RUNS = T::BOXES * T::LINES / LINES, IN_FLIGHT = lesser(RUNS, 8);
  static_assert(LINES % 8 == 0 && T::LINES % LINES == 0);
  using Run = Vector<Element, RUN>;

  const Element* head;
  i64 stride;
  int end;

  // Copies the tile that starts at token `first`. `find_room` returns its place in shared memory,
  // and may wait for that, so the first loads start before it is called.
  template <class F> DEVICE void copy(int first, F find_room) const {
    const int line = threadIdx.x % THREADS / LANES, column = threadIdx.x % LANES * RUN;
    const Element* from = head + (first + line) * stride + column;
    Run runs[IN_FLIGHT];
    const auto load = [&](int n) {
      const int down = n / T::BOXES * LINES, across = n % T::BOXES * BOX;
      const int left = u32(first + line + down) < u32(end) ? DIM - across - column : 0;
      Run& run = runs[n % IN_FLIGHT] = {};
      if constexpr (Config::IN_VECTORS) {
        if (left > 0) run = load_vector<RUN>(from + across);
      } else {
        UNROLL for (int i = 0; i < RUN; ++i)
          if (i < left) run[i] = from[across + i];
      }
      if (n % T::BOXES == T::BOXES - 1) from += LINES * stride;
    };
    UNROLL for (int n = 0; n < IN_FLIGHT; ++n) load(n);
    u8* to = find_room() + T::place_in_line(line, column);
    UNROLL for (int n = 0; n < RUNS; ++n) {
      store(to + T::place_in_line(n / T::BOXES * LINES, n % T::BOXES * BOX), runs[n % IN_FLIGHT]);
      if (n + IN_FLIGHT < RUNS) load(n + IN_FLIGHT);
    }
  }

  DEVICE void prefetch(int first) const {
    constexpr int PER_LINE = ceil_div<int>(DIM * sizeof(Element), 128);
    UNROLL for (int i = threadIdx.x % THREADS; i < T::LINES * PER_LINE; i += THREADS)
      if (const int token = first + i / PER_LINE; u32(token) < u32(end))
        prefetch_to_l2(head + token * stride + i % PER_LINE * (128 / sizeof(Element)));
  }

  template <class E> DEVICE static void store(u8* to, Vector<E, RUN>& run) {
    if constexpr (is_half<E>) {
      store_vector(reinterpret_cast<E*>(to), run);
    } else {
      // Only values are magnified. What a tiny query or key loses is too small to show in a weight.
      if constexpr (is_same<T, ValueTile>) magnify<PIECES>(run);
      UNROLL for (int piece = 0; piece < PIECES; ++piece)
        store_vector(reinterpret_cast<u32*>(to + piece * T::PIECE_BYTES),
                     Vector<u32, 2>{{take_pieces(run[0], run[1]), take_pieces(run[2], run[3])}});
    }
  }
};
