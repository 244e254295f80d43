// The pipelined product for every GPU, which takes any shape and any strides. A block computes one
// tile. All its threads fill a ring of stages in shared memory, and each warp multiplies its part
// of each stage with one of the cores in gemm/warp_cores.cuh.
#include "gemm/epilogue.cuh"
#include "gemm/warp_cores.cuh"

constexpr int STAGES = Config::STAGES, STAGE_BYTES = StageA::BYTES + StageB::BYTES;

extern "C" __global__ void __launch_bounds__(THREADS, Config::BLOCKS_PER_SM)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  let_next_kernel_start();
  // Find this block's tile, and this warp's part of it.
  const Work work = tile_at<Config::TILE_M, Config::TILE_N, true>(blockIdx.x, p);
  const int warp = threadIdx.x / WARP, steps = ceil_div(work.k_end - work.k_begin, STEP_K);
  const int row = warp / Config::WARPS_N * WARP_M, column = warp % Config::WARPS_N * WARP_N;
  Loader<Config::TILE_M, Config::A_LOAD> a(p.sources[work.product].a, work, work.row, p.sizes.m);
  Loader<Config::TILE_N, Config::B_LOAD> b(p.sources[work.product].b, work, work.column, p.sizes.n);
  u8* ring = dynamic_shared();
  // Past the last step this fills in zeros, which keeps the loop free of branches.
  const auto fill = [&](int slot) {
    a.fill({ring + slot * STAGE_BYTES});
    b.fill({ring + slot * STAGE_BYTES + StageA::BYTES});
    commit_copies();
  };
  await_previous_kernel(work);

  // The prologue: start filling all stages but one, and wait for the first.
  NO_UNROLL for (int step = 0; step < STAGES - 1; ++step) fill(step);
  await_copies<STAGES - 2>();
  __syncthreads();

  // The main loop. One slice of K is multiplied while the next is loaded into registers and the
  // other stages fill. The barrier comes before a stage's last slice, whose products then hide the
  // first loads from the next stage.
  Core core;
  Core::Slice slices[2];
  int slot = 0, freed = STAGES - 1;
  const auto load = [&](int number) {
    u8* stage = ring + slot * STAGE_BYTES;
    Core::load(slices[number % 2], {stage}, {stage + StageA::BYTES}, row, column,
               number * SLICE_BYTES);
  };
  load(0);
  NO_UNROLL for (int step = 0; step < steps; ++step) {
    UNROLL for (int number = 0; number < SLICES; ++number) {
      if (number == SLICES - 1) {
        await_copies<STAGES - 2>();
        __syncthreads();
        freed = slot;
        slot = slot + 1 == STAGES ? 0 : slot + 1;
      }
      load((number + 1) % SLICES);
      if (number == 0) fill(freed);
      core.multiply(slices[number % 2], number);
    }
  }

  // The epilogue, which reuses the ring's memory once all copies have landed.
  await_copies<0>();
  __syncthreads();
  // Computing the tile's position again frees a few registers in the loop above.
  const Work tile = tile_at<Config::TILE_M, Config::TILE_N, true>(fresh_block_number(), p);
  const EpilogueSubtile<false> subtile = {reinterpret_cast<Sum*>(ring) + warp * SUBTILE_SIZE,
                              p.products[tile.product], p.sizes};
  subtile.finish_all<DOWN, WARP_N / SUBTILE_COLUMNS>(core.accumulators[0], tile, row, column,
                                                 [](int) { return true; });
}
