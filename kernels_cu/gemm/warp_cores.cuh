// The three ways in which a warp multiplies its part of a stage: with FMA, with 16-bit tensor
// cores, and with float64 tensor cores. All keep their accumulators in the layout of ptx/mma.cuh.
//
// A core takes a stage in slices of K. `load` brings one into registers, and `multiply` uses it.
#pragma once
#include "gemm/stage.cuh"
#include "ptx/mma.cuh"
#include "tile/pieces.cuh"

constexpr int WARP_M = Config::TILE_M / Config::WARPS_M, WARP_N = Config::TILE_N / Config::WARPS_N;
constexpr int DOWN = WARP_M / 16, ACROSS = WARP_N / 8;
constexpr int SLICE_BYTES = Config::SLICE_BYTES, SLICES = ROW_BYTES / SLICE_BYTES;
using StageA = Stage<Config::TILE_M, Config::A_LOAD>;
using StageB = Stage<Config::TILE_N, Config::B_LOAD>;

template <class T> struct FmaCore {
  static constexpr int RUN = SLICE_BYTES / sizeof(T);
  struct Slice { Vector<T, RUN> left[DOWN * 2], right[ACROSS * 2]; };
  Wide<T> accumulators[DOWN][ACROSS * 4] = {};
  Wide<T> step_accumulators[DOWN][ACROSS * 4] = {};  // short chains of additions round less

  DEVICE static void load(Slice& s, StageA a, StageB b, int row, int column, int byte) {
    const int lane = threadIdx.x % WARP;
    const auto run_at = [](const u8* at) {
      return load_vector<RUN>(reinterpret_cast<const T*>(at));
    };
    UNROLL for (int i = 0; i < DOWN * 2; ++i)
      s.left[i] = run_at(a.at(0, row + lane / 4, i * 8, byte));
    UNROLL for (int j = 0; j < ACROSS * 2; ++j)
      s.right[j] = run_at(b.at(0, column + lane % 4 * 2 + j % 2, j / 2 * 8, byte));
  }

  DEVICE void multiply(const Slice& s, int number) {
    UNROLL for (int i = 0; i < DOWN * 2; ++i) {
      UNROLL for (int j = 0; j < ACROSS * 2; ++j) {
        const int place = j / 2 * 4 + i % 2 * 2 + j % 2;
        Wide<T>& sum = step_accumulators[i / 2][place];
        if (number == 0) sum = 0;
        UNROLL for (int k = 0; k < RUN; ++k)
          sum = fma(widen(s.left[i][k]), widen(s.right[j][k]), sum);
        if (number == SLICES - 1) accumulators[i / 2][place] += sum;
      }
    }
  }
};

template <class T> struct HalfCore {
  static constexpr int PIECES = Config::PIECES;
  struct Slice { u32 left[DOWN][PIECES][4], right[ACROSS / 2][PIECES][4]; };
  f32 accumulators[DOWN][ACROSS * 4] = {};
  // Tensor cores truncate as they add, so pieces are summed apart and added with rounding.
  f32 step_accumulators[DOWN][ACROSS * 4];

  DEVICE static void load(Slice& s, StageA a, StageB b, int row, int column, int byte) {
    const int lane = threadIdx.x % WARP;
    UNROLL for (int piece = 0; piece < PIECES; ++piece) {
      UNROLL for (int j = 0; j < ACROSS / 2; ++j)
        load_matrices(s.right[j][piece], b.at(piece, column + lane % 8 + lane / 16 * 8, j * 16,
                                              byte + (lane & 8) * 2));
      UNROLL for (int i = 0; i < DOWN; ++i)
        load_matrices(s.left[i][piece],
                      a.at(piece, row + lane % 16, i * 16, byte + lane / 16 * 16));
    }
  }

  DEVICE void multiply(const Slice& s, int number) {
    UNROLL for (int i = 0; i < DOWN; ++i) {
      f32 (&target)[ACROSS * 4] = PIECES > 1 ? step_accumulators[i] : accumulators[i];
      if (PIECES > 1 && number == 0) UNROLL for (f32& sum : target) sum = 0;
      for_each_piece_product<PIECES>([&](int of_a, int of_b) {
        UNROLL for (int j = 0; j < ACROSS; ++j) {
          const u32* pair = s.right[j / 2][of_b] + j % 2 * 2;
          mma<T>(target + j * 4, s.left[i][of_a], pair[0], pair[1]);
        }
      });
      if (PIECES > 1 && number == SLICES - 1)
        UNROLL for (int j = 0; j < ACROSS * 4; ++j)
          accumulators[i][j] = add_shrunk<PIECES>(accumulators[i][j], target[j]);
    }
  }
};

template <class T> struct DoubleCore {
  static constexpr int FOURS = ceil_div(SLICE_BYTES, 32);  // groups of four values of K
  struct Slice { T left[DOWN][FOURS * 2], right[ACROSS][FOURS]; };
  T accumulators[DOWN][ACROSS * 4] = {};

  DEVICE static void load(Slice& s, StageA a, StageB b, int row, int column, int byte) {
    const int lane = threadIdx.x % WARP;
    const auto value_at = [](const u8* at) { return *reinterpret_cast<const T*>(at); };
    UNROLL for (int four = 0; four < FOURS; ++four) {
      const int mine = byte + four * 32 + lane % 4 * 8;
      UNROLL for (int j = 0; j < ACROSS; ++j)
        s.right[j][four] = value_at(b.at(0, column + lane / 4, j * 8, mine));
      UNROLL for (int i = 0; i < DOWN * 2; ++i)
        s.left[i / 2][four * 2 + i % 2] = value_at(a.at(0, row + lane / 4, i * 8, mine));
    }
  }

  DEVICE void multiply(const Slice& s, int) {
    UNROLL for (int i = 0; i < DOWN; ++i)
      UNROLL for (int j = 0; j < ACROSS; ++j) mma(accumulators[i] + j * 4, s.left[i], s.right[j]);
  }
};

using Core = Either<!Config::ON_TENSOR_CORES, FmaCore<Stored>,
                    Either<is_same<Stored, f64>, DoubleCore<Stored>, HalfCore<Stored>>>;
