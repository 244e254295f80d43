// One lane's share of a stage of a float32 A, split into pieces in its registers.
#pragma once
#include "gemm/epilogue.cuh"
#include "gemm/hopper/format.cuh"
#include "tile/pieces.cuh"

// If lanes take the even rows first, their loads of float32 pairs have no bank conflicts.
constexpr bool EVEN_ROWS_FIRST = Config::SPLITS_A;

template <class F> struct Fragments {
  using A = typename F::A;
  u32 of[F::PIECES][F::SLICES][4];

  // Where the lane's first element lies in a stage. The shuffle changes nothing, but it keeps the
  // compiler from working this out again at every step.
  DEVICE static u32 place_of_lane(int warp_row) {
    const int lane = threadIdx.x % WARP, row = warp_row + row_of_lane<EVEN_ROWS_FIRST>(lane);
    return __shfl_sync(ALL_LANES, A::place(row, lane % 4 * 2), lane);
  }

  // These loads need no fence against the stage's refill: it is released only after the products
  // that used their values have ended.
  DEVICE void split(u8* stage, u32 place, const f32 (&row_scales)[2]) {
    UNROLL for (int slice = 0; slice < F::SLICES; ++slice) {
      UNROLL for (int i = 0; i < 4; ++i) {
        const int k = slice * 16 + i / 2 * 8;
        const auto at = [&](int k) { return A::at(stage, place, i % 2 * 8, k); };
        auto pair = F::A_MN_MAJOR ? Vector<f32, 2>{{*at(k), *at(k + 1)}} : load_vector<2>(at(k));
        if constexpr (F::IS_SCALED) {
          UNROLL for (f32& x : pair.values) x *= row_scales[i % 2];
        } else {
          magnify<F::PIECES>(pair);
        }
        UNROLL for (int piece = 0; piece < F::PIECES; ++piece)
          of[piece][slice][i] = take_pieces<typename F::Piece>(pair[0], pair[1]);
      }
    }
    UNROLL for (auto& piece : of) UNROLL for (auto& slice : piece) pin(slice);
  }
};
