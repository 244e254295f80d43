// How a warpgroup multiplies its 64 rows of one stage.
#pragma once
#include "gemm/hopper/fragments.cuh"

// Starts the wgmmas of one stage. Products of pieces go to `step_accumulators`, which start from
// zero. Other products are added to `accumulators` if `keep`, and otherwise overwrite them.
// Products with a magnified second piece have another scale, and are added to `magnified_sums`.
template <class F>
DEVICE void start_stage(f32 (&accumulators)[ACCUMULATORS], f32 (&step_accumulators)[ACCUMULATORS],
                        f32 (&magnified_sums)[ACCUMULATORS], const Fragments<F>& fragments,
                        u32 address, int warp_row, int keep) {
  using A = typename F::A;
  using B = typename F::B;
  using Piece = typename F::Piece;
  constexpr int PIECES = F::PIECES;
  // Tensor cores truncate as they add, so pieces are summed apart and added with rounding.
  f32 (&target)[ACCUMULATORS] = PIECES > 1 ? step_accumulators : accumulators;
  const u64 a = A::describe(address, warp_row / 64 * 64);
  const u64 b = B::describe(address + B_OFFSET, 0);
  wgmma_begin();
  if constexpr (PIECES > 1) keep = 0;
  for_each_piece_product<PIECES>([&](int of_a, int of_b) {
    UNROLL for (int slice = 0; slice < F::SLICES; ++slice, keep = 1) {
      const u64 right = B::advance(b, of_b, slice * 16);
      if constexpr (F::SPLITS_A)
        wgmma<Piece, false>(target, fragments.of[of_a][slice], right, keep);
      else if constexpr (F::MAGNIFIES_SECOND)
        wgmma<Piece, false, false>(of_a + of_b ? magnified_sums : target,
                                   A::advance(a, of_a, slice * 16), right, of_a + of_b + slice > 0);
      else
        wgmma<Piece, F::A_MN_MAJOR, F::B_MN_MAJOR>(target, A::advance(a, of_a, slice * 16), right,
                                                   keep);
    }
  });
  wgmma_commit();
}

// Adds a finished step's products of pieces to the totals.
template <class F>
DEVICE void add_step(f32 (&accumulators)[ACCUMULATORS], f32 (&step_accumulators)[ACCUMULATORS]) {
  if constexpr (F::PIECES > 1) {
    pin(step_accumulators);
    UNROLL for (int i = 0; i < ACCUMULATORS; ++i)
      accumulators[i] = F::IS_SCALED ? accumulators[i] + step_accumulators[i]
                                     : add_shrunk<F::PIECES>(accumulators[i], step_accumulators[i]);
  }
}
