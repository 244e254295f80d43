// The producers split a stage's float32 B into the pieces that the tensor cores read.
#pragma once
#include "gemm/hopper/ring.cuh"

// The warpgroup takes a square of 32 rows and 32 values of K at a time, and a thread a run of eight
// values. Neighbouring lanes take neighbouring rows, so that no access has bank conflicts.
template <class F> DEVICE void split_b(u8* memory, u32 stage) {
  using B = typename F::B;
  using WholeB = typename F::WholeB;
  constexpr int SIDE = 32, RUN = 8, ACROSS = F::STEP_K / SIDE, SQUARES = TILE_N / SIDE * ACROSS;
  const u32 lane = threadIdx.x % WARP, warp = threadIdx.x / WARP % PRODUCER_WARPS;
  const u32 row = Config::B_MN_MAJOR ? lane : warp * 8 + lane % 8;
  const u32 k = (Config::B_MN_MAJOR ? warp : lane / 8) * RUN;
  // Including the stage's offset here keeps the compiler from holding every address in a register
  // from step to step.
  const u32 from = stage + WholeB::place(row, k), to = stage + B::place(row, k);

  const auto load = [&](int square) {
    const auto at = [&](int i) {
      return WholeB::at(memory + WHOLE_B_OFFSET, from, square / ACROSS * SIDE,
                        square % ACROSS * SIDE + i);
    };
    Vector<f32, RUN> run;
    UNROLL for (int i = 0; i < RUN; i += Config::B_MN_MAJOR ? 1 : 4)
      copy_vector<f32, Config::B_MN_MAJOR ? 1 : 4>(&run[i], at(i));
    return run;
  };
  const auto store = [&](int square, Vector<f32, RUN>& run) {
    magnify<F::PIECES>(run);
    UNROLL for (int piece = 0; piece < F::PIECES; ++piece) {
      auto* at = B::at(memory + B_OFFSET + piece * B::PIECE_BYTES, to, square / ACROSS * SIDE,
                       square % ACROSS * SIDE);
      store_vector(reinterpret_cast<u32*>(at), take_run_pieces<bf16>(run));
    }
  };
  // If the scaled route's fallback has TMA copy two MN-major operands, the producers have registers
  // for only one run at a time.
  constexpr bool IS_SHORT_OF_REGISTERS =
      Config::SCALES && F::A_MN_MAJOR && Config::B_MN_MAJOR && !F::GATHERS_A && !F::GATHERS_B;
  // To split in place, a warp must load its whole rows, which are two squares, before it stores.
  constexpr int AT_ONCE = IS_SHORT_OF_REGISTERS ? 1 : 2;
#pragma unroll(IS_SHORT_OF_REGISTERS ? 1 : SQUARES)
  for (int first = 0; first < SQUARES; first += AT_ONCE) {
    const int count = lesser(AT_ONCE, SQUARES - first);
    Vector<f32, RUN> runs[AT_ONCE];
    UNROLL for (int i = 0; i < count; ++i) runs[i] = load(first + i);
    if constexpr (SPLITS_IN_PLACE) __syncwarp();
    UNROLL for (int i = 0; i < count; ++i) store(first + i, runs[i]);
  }
  publish_to_tma();
}
