// How a warpgroup multiplies its 64 rows of one stage.
//
// With SPLITS_A, A arrives as float32 and is split in registers, so it needs no pass of its own.
#pragma once
#include "gemm/hopper/fragments.cuh"

using Piece = Either<is_same<Element, f16>, f16, bf16>;
constexpr int TILE_M = 64 * Config::GROUPS_M, TILE_N = Config::TILE_N, ACCUMULATORS = TILE_N / 2;
constexpr bool SPLITS_A = Config::SPLITS_A;
using TileA =
    Tile<Either<SPLITS_A, f32, Piece>, TILE_M, STEP_K, SPLITS_A ? 1 : PIECES, Config::A_MN_MAJOR>;
using TileB = Tile<Piece, TILE_N, STEP_K, PIECES, Config::B_MN_MAJOR, Config::CLUSTER>;

// Whether a step's products may still be running when the next step's start.
constexpr bool RUNS_AHEAD = PIECES == 1 && !SPLITS_A;

// Starts the products of a stage. Without `keep`, the accumulators of whole elements start afresh.
template <class A = TileA>
DEVICE void start_stage(f32 (&accumulators)[ACCUMULATORS], f32 (&step_accumulators)[ACCUMULATORS],
                        const Fragments<A>& fragments, u32 address, int warp_row, int keep) {
  // Tensor cores truncate as they add, so pieces are summed apart and added with rounding.
  f32 (&target)[ACCUMULATORS] = PIECES > 1 ? step_accumulators : accumulators;
  const u64 a = A::describe(address, warp_row / 64 * 64);
  const u64 b = TileB::describe(address + A::BYTES, 0);
  wgmma_begin();
  if constexpr (PIECES > 1) keep = 0;
  for_each_piece_product<PIECES>([&](int of_a, int of_b) {
    UNROLL for (int slice = 0; slice < SLICES; ++slice, keep = 1) {
      const u64 right = TileB::advance(b, of_b, slice * 16);
      if constexpr (SPLITS_A) wgmma<Piece, false>(target, fragments.of[of_a][slice], right, keep);
      else
        wgmma<Piece, Config::A_MN_MAJOR, Config::B_MN_MAJOR>(
            target, A::advance(a, of_a, slice * 16), right, keep);
    }
  });
  wgmma_commit();
}

DEVICE void add_step(f32 (&accumulators)[ACCUMULATORS], f32 (&step_accumulators)[ACCUMULATORS]) {
  if constexpr (PIECES > 1) {
    pin(step_accumulators);
    UNROLL for (int i = 0; i < ACCUMULATORS; ++i) accumulators[i] += step_accumulators[i];
  }
}
