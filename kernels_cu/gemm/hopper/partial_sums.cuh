// Adds up the accumulators of warps that took different steps of K for the same rows, within a
// block or a cluster. Each subtile is assigned to one of those warps, which adds the others' sums
// to its own and runs the epilogue.
#pragma once
#include "gemm/hopper/ring.cuh"
#include "ptx/cluster.cuh"

constexpr int SUBTILES = ACCUMULATORS / SUBTILE_ACCUMULATORS, TURNS = 1 + TAKE_TURNS;

// Numbers the warps that have the same rows: by their block, and then by their warpgroup.
DEVICE int contributor_number(int warp) {
  return blockIdx.x % K_PARTS * TURNS + TAKE_TURNS * (warp / 4);
}

DEVICE bool finishes_subtile(int warp, int number) {
  // The assignment is rotated by the rows, so that even a narrow tile's work is spread evenly.
  const int rows = K_PARTS == 1 ? 0 : TAKE_TURNS ? warp % 4 : warp;
  return (number + rows) % (K_PARTS * TURNS) == contributor_number(warp);
}

DEVICE void put_subtile(f32* to, const f32* sums) {
  UNROLL for (int i = 0; i < SUBTILE_ACCUMULATORS; i += 4)
    store_vector(to + i * WARP + threadIdx.x % WARP * 4,
                 Vector<f32, 4>{{sums[i], sums[i + 1], sums[i + 2], sums[i + 3]}});
}

DEVICE void add_subtile(f32* sums, const f32* from) {
  UNROLL for (int i = 0; i < SUBTILE_ACCUMULATORS; i += 4) {
    const auto theirs = load_vector<4>(from + i * WARP + threadIdx.x % WARP * 4);
    UNROLL for (int j = 0; j < 4; ++j) sums[i + j] += theirs[j];
  }
}

// The stages are already being filled for the next tile. So the sums are exchanged through the
// warps' epilogue buffers, two subtiles at a time.
DEVICE void add_within_block(f32 (&accumulators)[ACCUMULATORS], const Ring& ring, int warp) {
  UNROLL for (int first = 0; first < SUBTILES; first += 2) {
    __syncwarp();
    UNROLL for (int number = first; number < lesser(first + 2, SUBTILES); ++number)
      if (!finishes_subtile(warp, number))
        put_subtile(ring.subtile(warp), accumulators + number * SUBTILE_ACCUMULATORS);
    sync_named<2 * WARP>(EXCHANGE_BARRIERS + warp % 4);
    UNROLL for (int number = first; number < lesser(first + 2, SUBTILES); ++number)
      if (finishes_subtile(warp, number))
        add_subtile(accumulators + number * SUBTILE_ACCUMULATORS, ring.subtile(warp ^ 4));
    sync_named<2 * WARP>(EXCHANGE_BARRIERS + warp % 4);
  }
}

// With K_PARTS a block has only one tile, so its stages are free to hold the sums that others read.
DEVICE void add_within_cluster(f32 (&accumulators)[ACCUMULATORS], const Ring& ring, int warp) {
  static_assert(K_PARTS == 1 || CONSUMERS * sizeof(accumulators) <= STAGES * STAGE_BYTES);
  const auto room = [&](int warp, int number) {
    return reinterpret_cast<f32*>(ring.memory) + (warp * SUBTILES + number) * SUBTILE_SIZE;
  };
  sync_named<CONSUMERS>(ALL_CONSUMERS_BARRIER);
  UNROLL for (int number = 0; number < SUBTILES; ++number)
    if (!finishes_subtile(warp, number))
      put_subtile(room(warp, number), accumulators + number * SUBTILE_ACCUMULATORS);
  sync_cluster();
  UNROLL for (int number = 0; number < SUBTILES; ++number) {
    if (!finishes_subtile(warp, number)) continue;
    _Pragma("unroll 3") for (int i = 1; i < K_PARTS * TURNS; ++i) {
      const u32 other = u32(contributor_number(warp) + i) % (K_PARTS * TURNS);
      const int their_warp = TAKE_TURNS ? other % 2 * 4 + warp % 4 : warp;
      add_subtile(accumulators + number * SUBTILE_ACCUMULATORS,
                  in_block(room(their_warp, number), other / TURNS));
    }
  }
}
