// Takes each tile from its first product to its stored result.
#pragma once
#include "gemm/hopper/multiplier.cuh"

// After taking turns, each warpgroup gets the other's sums for every other patch.
DEVICE void exchange_sums(f32 (&sums)[SUMS], const Ring& ring, int warp) {
  const int lane = threadIdx.x % WARP, group = warp / 4;
  const auto for_each_vector = [&](int first, int owner, auto f) {
    UNROLL for (int number = first; number < lesser(first + 2, SUMS / PATCH_SUMS); ++number)
      if (number % 2 == owner)
        UNROLL for (int i = 0; i < PATCH_SUMS; i += 4)
          f(sums + number * PATCH_SUMS + i, i * WARP + lane * 4);
  };
  UNROLL for (int first = 0; first < SUMS / PATCH_SUMS; first += 2) {
    __syncwarp();
    for_each_vector(first, 1 - group, [&](const f32* s, int at) {
      store_vector(ring.patch(warp) + at, Vector<f32, 4>{{s[0], s[1], s[2], s[3]}});
    });
    sync_named<2 * WARP>(1 + warp % 4);
    for_each_vector(first, group, [&](f32* s, int at) {
      const auto theirs = load_vector<4>(ring.patch(warp ^ 4) + at);
      UNROLL for (int i = 0; i < 4; ++i) s[i] += theirs[i];
    });
    sync_named<2 * WARP>(1 + warp % 4);
  }
}

DEVICE void consume(const Parameters& p, const Ring& ring, int warp) {
  Multiplier multiplier = {ring, warp};
  const int group = multiplier.group, warp_row = multiplier.warp_row;
  BulkStore<WARP_BYTES / STORE_BOX_BYTES> bulk = {reinterpret_cast<u8*>(ring.patch(warp))};
  for_each_tile(p.sizes, [&](const Work& work) {
    f32 sums[SUMS];
    multiplier.multiply(sums, work, [&] { bulk.send_what_is_held(); });
    if constexpr (STORES_IN_BULK) {
      if (!Config::REPAIRS || all_finite(sums))
        return bulk.store(sums, p.maps[work.sibling].of[B_MAP + STORES_IN_BULK], work, warp_row);
      await_free_boxes();
    }
    if constexpr (TAKE_TURNS) exchange_sums(sums, ring, warp);
    const Patch<EVEN_ROWS_FIRST> patch = {ring.patch(warp), p.siblings[work.sibling], p.sizes};
    const auto is_mine = [&](int number) { return !TAKE_TURNS || number % 2 == group; };
    patch.finish_all<1, TILE_N / PATCH_COLUMNS>(sums, work, warp_row, 0, is_mine);
  });
  multiplier.leave();
  bulk.send_what_is_held();
  if constexpr (STORES_IN_BULK) await_free_boxes();
}
