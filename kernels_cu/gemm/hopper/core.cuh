// How a warpgroup multiplies its 64 rows of one stage.
//
// With SPLITS_A, A arrives as float32 and is split in registers, so it needs no pass of its own.
// While one warpgroup splits and adds, the other has the tensor cores.
#pragma once
#include "gemm/epilogue.cuh"
#include "gemm/hopper/stage.cuh"
#include "gemm/pieces.cuh"

using Piece = Either<is_same<Element, f16>, f16, bf16>;
constexpr int PIECES = Config::PIECES, TILE_M = 64 * Config::GROUPS_M, TILE_N = Config::TILE_N;
constexpr int SUMS = TILE_N / 2, SLICES = STEP_K / 16;
constexpr bool SPLITS_A = Config::SPLITS_A;
using TileA =
    Tile<Either<SPLITS_A, f32, Piece>, TILE_M, SPLITS_A ? 1 : PIECES, Config::A_TURNED, 1>;
using TileB = Tile<Piece, TILE_N, PIECES, Config::B_TURNED, Config::CLUSTER>;

// Taking the even rows first spares the loads of float32 pairs their bank conflicts.
constexpr bool EVEN_ROWS_FIRST = SPLITS_A;

// Whether a step's products may still be running when `multiply_stage` returns.
constexpr bool RUNS_AHEAD = PIECES == 1 && !SPLITS_A;

template <class A = TileA>
DEVICE void split_rows(u32 (&fragments)[PIECES][SLICES][4], u8* stage, int warp_row) {
  const int lane = threadIdx.x % WARP;
  UNROLL for (int slice = 0; slice < SLICES; ++slice) {
    UNROLL for (int i = 0; i < 4; ++i) {
      const int row = warp_row + row_of_lane<EVEN_ROWS_FIRST>(lane), below = i % 2 * 8;
      const int k = lane % 4 * 2, further = slice * 16 + i / 2 * 8;
      Vector<f32, 2> pair;
      if constexpr (Config::A_TURNED) {
        UNROLL for (int j = 0; j < 2; ++j)
          pair[j] = *A::element(stage, k + j, row + below, further, 0);
      } else {
        pair =
            load_vector<2>(A::element(stage, row, k + further % A::LINE, below, further / A::LINE));
      }
      UNROLL for (int piece = 0; piece < PIECES; ++piece)
        fragments[piece][slice][i] = take_pieces(pair[0], pair[1]);
    }
  }
}

// Without `keep`, the sums of whole elements start afresh.
template <class A = TileA>
DEVICE void multiply_stage(f32 (&sums)[SUMS], f32 (&step_sums)[SUMS], u8* stage, u32 address,
                           int warp_row, int keep) {
  // Tensor cores truncate as they add, so pieces are summed apart and added with rounding.
  f32 (&target)[SUMS] = PIECES > 1 ? step_sums : sums;
  const u64 a = A::describe(address, warp_row / 64 * 64);
  const u64 b = TileB::describe(address + A::BYTES, 0);
  u32 fragments[PIECES][SLICES][4];
  if constexpr (SPLITS_A) {
    split_rows<A>(fragments, stage, warp_row);
    UNROLL for (auto& piece : fragments) UNROLL for (auto& slice : piece) pin(slice);
  }
  wgmma_begin();
  if constexpr (PIECES > 1) keep = 0;
  for_each_piece_product<PIECES>([&](int of_a, int of_b) {
    UNROLL for (int slice = 0; slice < SLICES; ++slice, keep = 1) {
      const u64 right = TileB::advance(b, of_b, slice * 16);
      if constexpr (SPLITS_A) wgmma(target, fragments[of_a][slice], right, keep);
      else
        wgmma<Piece, Config::A_TURNED, Config::B_TURNED>(target, A::advance(a, of_a, slice * 16),
                                                         right, keep);
    }
  });
  wgmma_commit();
  wgmma_await<RUNS_AHEAD>();
}

DEVICE void add_step(f32 (&sums)[SUMS], f32 (&step_sums)[SUMS]) {
  if constexpr (PIECES > 1) {
    pin(step_sums);
    UNROLL for (int i = 0; i < SUMS; ++i) sums[i] += step_sums[i];
  }
}
