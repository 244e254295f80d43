// Takes each tile from its first product to its stored result.
#pragma once
#include "gemm/hopper/multiplier.cuh"

constexpr int SUBTILES = ACCUMULATORS / SUBTILE_ACCUMULATORS;

// After taking turns, each warpgroup gets the other's accumulators for every other subtile.
DEVICE void exchange_accumulators(f32 (&accumulators)[ACCUMULATORS], const Ring& ring, int warp) {
  const int lane = threadIdx.x % WARP, group = warp / 4;
  const auto for_each_vector = [&](int first, int owner, auto f) {
    UNROLL for (int number = first; number < lesser(first + 2, SUBTILES); ++number)
      if (number % 2 == owner)
        UNROLL for (int i = 0; i < SUBTILE_ACCUMULATORS; i += 4)
          f(accumulators + number * SUBTILE_ACCUMULATORS + i, i * WARP + lane * 4);
  };
  UNROLL for (int first = 0; first < SUBTILES; first += 2) {
    __syncwarp();
    for_each_vector(first, 1 - group, [&](const f32* s, int at) {
      store_vector(ring.subtile(warp) + at, Vector<f32, 4>{{s[0], s[1], s[2], s[3]}});
    });
    sync_named<2 * WARP>(1 + warp % 4);
    for_each_vector(first, group, [&](f32* s, int at) {
      const auto theirs = load_vector<4>(ring.subtile(warp ^ 4) + at);
      UNROLL for (int i = 0; i < 4; ++i) s[i] += theirs[i];
    });
    sync_named<2 * WARP>(1 + warp % 4);
  }
}

DEVICE void consume(const Parameters& p, const Ring& ring, int warp) {
  Multiplier multiplier = {ring, warp};
  const int group = multiplier.group, warp_row = multiplier.warp_row;
  BulkStore<WARP_BYTES / STORE_BOX_BYTES> bulk = {reinterpret_cast<u8*>(ring.subtile(warp))};
  for_each_tile(p.sizes, [&](const Work& work) {
    f32 accumulators[ACCUMULATORS];
    multiplier.multiply(accumulators, work, [&] { bulk.send_what_is_held(); });
    if constexpr (STORES_IN_BULK) {
      if (!Config::REPAIRS || all_finite(accumulators))
        return bulk.store(accumulators, p, p.maps[work.product].of[B_MAP + STORES_IN_BULK], work,
                          warp_row);
      await_free_boxes();
    }
    if constexpr (TAKE_TURNS) exchange_accumulators(accumulators, ring, warp);
    const EpilogueSubtile<EVEN_ROWS_FIRST> subtile = {ring.subtile(warp), p.products[work.product],
                                                      p.sizes};
    const auto is_mine = [&](int number) { return !TAKE_TURNS || number % 2 == group; };
    subtile.finish_all<1, TILE_N / SUBTILE_COLUMNS>(accumulators, work, warp_row, 0, is_mine);
  });
  multiplier.leave();
  bulk.send_what_is_held();
  if constexpr (STORES_IN_BULK) await_free_boxes();
}
