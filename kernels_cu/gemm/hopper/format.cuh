// The formats in which operands reach the tensor cores, and the layout of a stage. A kernel has one
// format, `Usual`. The scaled route has a second, `Fallback`.
#pragma once
#include "gemm/problem.cuh"
#include "tile/tile.cuh"

constexpr bool IS_CUDA_12 = __CUDACC_VER_MAJOR__ < 13;
constexpr int TILE_M = 64 * Config::GROUPS_M, TILE_N = Config::TILE_N, ACCUMULATORS = TILE_N / 2;

// The blocks of a cluster either take a part of K each, or share their loads of B.
constexpr int CLUSTER = Config::CLUSTER, K_PARTS = Config::K_PARTS, SHARERS = CLUSTER / K_PARTS;
static_assert(SHARERS == 1 || (SHARERS == 2 && K_PARTS == 1));

// An operand that the kernel splits arrives as float32, so it needs no packed copy. The consumers
// split A in their registers, and the producers split B in shared memory.
template <class P, int PIECE_COUNT, int STEP, bool OF_A, bool OF_B, bool AHEAD> struct Format {
  using Piece = P;
  static constexpr int PIECES = PIECE_COUNT, STEP_K = STEP, SLICES = STEP_K / 16;
  static constexpr bool SPLITS_A = OF_A, SPLITS_B = OF_B, SPLITS_AHEAD = AHEAD;
  static constexpr bool IS_SCALED = Config::SCALES && is_same<Piece, f16>;
  // Whether second pieces are magnified, so that they underflow later. See row_summary.cuh.
  static constexpr bool MAGNIFIES_SECOND = IS_SCALED && Config::MAGNIFIES_SECOND;

  // Config describes the original operands. Packed pieces are always aligned and K-major. To gather
  // is to copy element by element, without TMA.
  static constexpr bool GATHERS_A = SPLITS_A && Config::GATHERS_A;
  static constexpr bool GATHERS_B = SPLITS_B && Config::GATHERS_B;
  static constexpr bool A_MN_MAJOR = Config::A_MN_MAJOR && (SPLITS_A || is_half<Element>);
  static constexpr bool B_MN_MAJOR = Config::B_MN_MAJOR && is_half<Element>;

  // Whether a step's products may still be running when the next step's start.
  static constexpr bool RUNS_AHEAD = PIECES == 1 && !SPLITS_A;

  using A = Tile<Either<SPLITS_A, f32, Piece>, TILE_M, STEP_K, SPLITS_A ? 1 : PIECES, A_MN_MAJOR>;
  using B = Tile<Piece, TILE_N, STEP_K, PIECES, B_MN_MAJOR, SHARERS>;
  // B as float32, before the producers split it.
  using WholeB = Tile<f32, TILE_N, STEP_K, 1, Config::B_MN_MAJOR>;
};

using Usual = Format<Either<is_same<Element, f16> || Config::SCALES, f16, bf16>, Config::PIECES,
                     Config::STEP_K, Config::SPLITS_A, Config::SPLITS_B, Config::SPLITS_AHEAD>;

// With SCALES, the format for a tile whose rows do not suit float16: three bfloat16 pieces, split
// in the kernel. Its step is shorter, so that it fits in the same stages.
using Fallback = Format<bf16, 3, 32, true, true, Config::FALLBACK_SPLITS_AHEAD>;

// A stage holds A, and then the pieces of B. A float32 B that is still to be split lies after
// those, or with SCALES in the room that the fallback's smaller A leaves. If B is K-major and the
// step is 64, each row's pieces overwrite that row instead.
constexpr bool SPLITS_IN_PLACE = Usual::SPLITS_B && Usual::STEP_K == 64 && !Config::B_MN_MAJOR;
constexpr int B_OFFSET = Usual::A::BYTES;
constexpr int WHOLE_B_OFFSET =
    Config::SCALES ? Fallback::A::BYTES : B_OFFSET + !SPLITS_IN_PLACE * Usual::B::BYTES;
constexpr int STAGE_BYTES =
    B_OFFSET + Usual::B::BYTES + (Usual::SPLITS_B && !SPLITS_IN_PLACE) * Usual::WholeB::BYTES;
static_assert(!Usual::SPLITS_B || (Usual::PIECES > 1 && !Config::SCALES));
static_assert(!Config::SCALES || (WHOLE_B_OFFSET + Fallback::WholeB::BYTES <= B_OFFSET &&
                                  Fallback::B::BYTES <= Usual::B::BYTES));
