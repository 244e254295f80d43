// The forms in which operands reach the tensor cores.
#pragma once
#include "gemm/problem.cuh"
#include "tile/tile.cuh"

constexpr bool IS_CUDA_12 = __CUDACC_VER_MAJOR__ < 13;
constexpr int TILE_M = 64 * Config::GROUPS_M, TILE_N = Config::TILE_N, ACCUMULATORS = TILE_N / 2;

// With SPLITS_A, A arrives as float32 and is split in registers, so it needs no copy of its own.
constexpr bool SPLITS_A = Config::SPLITS_A;

template <class P, int PIECE_COUNT, int STEP, bool AHEAD> struct Format {
  using Piece = P;
  static constexpr int PIECES = PIECE_COUNT, STEP_K = STEP, SLICES = STEP_K / 16;
  static constexpr bool IS_SCALED = Config::SCALES && is_same<Piece, f16>, SPLITS_AHEAD = AHEAD;

  // Whether a step's products may still be running when the next step's start.
  static constexpr bool RUNS_AHEAD = PIECES == 1 && !SPLITS_A;

  using A =
      Tile<Either<SPLITS_A, f32, Piece>, TILE_M, STEP_K, SPLITS_A ? 1 : PIECES, Config::A_MN_MAJOR>;
  using B = Tile<Piece, TILE_N, STEP_K, PIECES, Config::B_MN_MAJOR, Config::CLUSTER>;
};

using Usual = Format<Either<is_same<Element, f16> || Config::SCALES, f16, bf16>, Config::PIECES,
                     Config::STEP_K, Config::SPLITS_AHEAD>;

// With SCALES, for a tile whose rows do not suit float16. Its shorter step fits the same stages.
using Fallback = Format<bf16, 3, 32, Config::FALLBACK_SPLITS_AHEAD>;
