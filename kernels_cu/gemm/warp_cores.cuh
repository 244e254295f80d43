// The three ways in which a warp multiplies its part of one stage: with FMA, with 16-bit tensor
// cores, and with float64 tensor cores. All keep their sums in the layout of ptx/mma.cuh.
#pragma once
#include "gemm/pieces.cuh"
#include "gemm/stage.cuh"
#include "ptx/mma.cuh"

constexpr int WARP_M = Config::TILE_M / Config::WARPS_M, WARP_N = Config::TILE_N / Config::WARPS_N;
constexpr int DOWN = WARP_M / 16, ACROSS = WARP_N / 8;
using StageA = Stage<Config::TILE_M>;
using StageB = Stage<Config::TILE_N>;

template <class S>
DEVICE void multiply_with_fma(S (&sums)[DOWN][ACROSS * 4], StageA a, StageB b, int row, int column) {
  constexpr int RUN = 16 / sizeof(Stored);
  const int lane = threadIdx.x % WARP;
  const auto run_at = [](const u8* at) { return load_vector<RUN>(reinterpret_cast<const Stored*>(at)); };
  S some[DOWN][ACROSS * 4] = {};  // short chains of additions round less
  UNROLL for (int byte = 0; byte < ROW_BYTES; byte += 16) {
    Vector<Stored, RUN> left[DOWN * 2];
    UNROLL for (int i = 0; i < DOWN * 2; ++i) left[i] = run_at(a.at(0, row + i * 8 + lane / 4, byte));
    UNROLL for (int j = 0; j < ACROSS * 2; ++j) {
      const auto right = run_at(b.at(0, column + j / 2 * 8 + lane % 4 * 2 + j % 2, byte));
      UNROLL for (int i = 0; i < DOWN * 2; ++i) {
        S& sum = some[i / 2][j / 2 * 4 + i % 2 * 2 + j % 2];
        UNROLL for (int k = 0; k < RUN; ++k) sum = fma(widen(left[i][k]), widen(right[k]), sum);
      }
    }
  }
  UNROLL for (int i = 0; i < DOWN; ++i)
    UNROLL for (int j = 0; j < ACROSS * 4; ++j) sums[i][j] += some[i][j];
}

DEVICE void multiply_with_mma(f32 (&sums)[DOWN][ACROSS * 4], StageA a, StageB b, int row, int column) {
  constexpr int PIECES = Config::PIECES;
  const int lane = threadIdx.x % WARP;
  UNROLL for (int byte = 0; byte < ROW_BYTES; byte += 32) {
    u32 right[ACROSS / 2][PIECES][4];
    UNROLL for (int j = 0; j < ACROSS / 2; ++j)
      UNROLL for (int piece = 0; piece < PIECES; ++piece)
        load_matrices(right[j][piece], b.at(piece, column + j * 16 + lane % 8 + lane / 16 * 8, byte + (lane & 8) * 2));
    UNROLL for (int i = 0; i < DOWN; ++i) {
      u32 left[PIECES][4];
      UNROLL for (int piece = 0; piece < PIECES; ++piece)
        load_matrices(left[piece], a.at(piece, row + i * 16 + lane % 16, byte + lane / 16 * 16));
      // Tensor cores truncate as they add, so pieces are summed apart and added with rounding.
      f32 some[ACROSS * 4] = {};
      for_each_piece_product<PIECES>([&](int of_a, int of_b) {
        UNROLL for (int j = 0; j < ACROSS; ++j) {
          const u32* pair = right[j / 2][of_b] + j % 2 * 2;
          mma<Stored>((PIECES > 1 ? some : sums[i]) + j * 4, left[of_a], pair[0], pair[1]);
        }
      });
      if constexpr (PIECES > 1) UNROLL for (int j = 0; j < ACROSS * 4; ++j) sums[i][j] += some[j];
    }
  }
}

DEVICE void multiply_with_mma(f64 (&sums)[DOWN][ACROSS * 4], StageA a, StageB b, int row, int column) {
  const int lane = threadIdx.x % WARP;
  const auto value_at = [](const u8* at) { return *reinterpret_cast<const f64*>(at); };
  UNROLL for (int k = 0; k < ROW_BYTES; k += 32) {
    const int byte = k + lane % 4 * 8;
    f64 left[DOWN * 2], right[ACROSS];
    UNROLL for (int i = 0; i < DOWN * 2; ++i) left[i] = value_at(a.at(0, row + i * 8 + lane / 4, byte));
    UNROLL for (int j = 0; j < ACROSS; ++j) right[j] = value_at(b.at(0, column + j * 8 + lane / 4, byte));
    UNROLL for (int i = 0; i < DOWN; ++i)
      UNROLL for (int j = 0; j < ACROSS; ++j) mma(sums[i] + j * 4, left[2 * i], left[2 * i + 1], right[j]);
  }
}
