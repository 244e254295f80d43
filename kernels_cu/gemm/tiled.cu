// The tiled product for every GPU: a ring of stages that all threads fill, and a core from
// gemm/warp_cores.cuh that each warp runs on them. It takes any shape and any strides.
#include "gemm/epilogue.cuh"
#include "gemm/warp_cores.cuh"

constexpr int STAGES = Config::STAGES, STAGE_BYTES = StageA::BYTES + StageB::BYTES;

struct Parameters {
  Sibling siblings[Config::SIBLINGS];
  Sizes sizes;
  struct { Source a, b; } sources[Config::SIBLINGS];
};

extern "C" __global__ void __launch_bounds__(THREADS, Config::BLOCKS_PER_SM)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  let_next_kernel_start();
  const Work work = Tiling<Config::TILE_M, Config::TILE_N>(p.sizes).work(blockIdx.x, p.sizes);
  const int warp = threadIdx.x / WARP, steps = ceil_div(work.k_end - work.k_begin, STEP_K);
  const int row = warp / Config::WARPS_N * WARP_M, column = warp % Config::WARPS_N * WARP_N;
  Loader<Config::TILE_M, Config::A_LOAD> a(p.sources[work.sibling].a, work, work.row, p.sizes.m);
  Loader<Config::TILE_N, Config::B_LOAD> b(p.sources[work.sibling].b, work, work.column, p.sizes.n);
  u8* ring = dynamic_shared();
  const auto fill = [&](int step, int slot) {
    if (step < steps) {
      a.fill({ring + slot * STAGE_BYTES});
      b.fill({ring + slot * STAGE_BYTES + StageA::BYTES});
    }
    commit_copies();
  };
  await_previous_kernel();

  // Multiply one stage while the others fill.
  Sum sums[DOWN][ACROSS * 4] = {};
  NO_UNROLL for (int step = 0; step < STAGES - 1; ++step) fill(step, step);
  int slot = 0, freed = STAGES - 1;
  NO_UNROLL for (int step = 0; step < steps; ++step) {
    await_copies<STAGES - 2>();
    __syncthreads();
    fill(step + STAGES - 1, freed);
    u8* stage = ring + slot * STAGE_BYTES;
    if constexpr (Config::ON_TENSOR_CORES) multiply_with_mma(sums, {stage}, {stage + StageA::BYTES}, row, column);
    else multiply_with_fma(sums, {stage}, {stage + StageA::BYTES}, row, column);
    freed = slot;
    slot = slot + 1 == STAGES ? 0 : slot + 1;
  }

  // The ring's memory now serves the epilogue.
  __syncthreads();
  const Patch<false> patch = {reinterpret_cast<Sum*>(ring) + warp * PATCH_SIZE, p.siblings[work.sibling], p.sizes};
  patch.finish_all<DOWN, WARP_N / PATCH_COLUMNS>(sums[0], work, row, column, [](int) { return true; });
}
