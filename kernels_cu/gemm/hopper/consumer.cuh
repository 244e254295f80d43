// A consumer warp's loop over tiles: multiply, add up the parts of K, and store.
#pragma once
#include "gemm/hopper/multiplier.cuh"
#include "gemm/hopper/partial_sums.cuh"

DEVICE void consume(const Parameters& p, const Work& first, const Ring& ring, int warp) {
  Multiplier multiplier = {ring, warp};
  const int warp_row = multiplier.warp_row;
  BulkStore<WARP_BYTES / STORE_BOX_BYTES> bulk = {reinterpret_cast<u8*>(ring.subtile(warp))};
  for_each_tile(p, first, [&](Work work) {
    // Multiply. Meanwhile, send off any results that the previous tile left in registers.
    f32 accumulators[ACCUMULATORS];
    multiplier.multiply(accumulators, work, [&] { bulk.send_what_is_held(); });
    // Add the sums of other warps that took the same rows, or store through TMA if possible.
    if constexpr (K_PARTS > 1) {
      add_within_cluster(accumulators, ring, warp);
      work.k_begin = 0, work.k_end = p.sizes.k;
    } else if constexpr (TAKE_TURNS) {
      add_within_block(accumulators, ring, warp);
    } else if constexpr (STORES_IN_BULK) {
      if (suits_bulk_store(accumulators, p.sizes, work, warp_row))
        return bulk.store(accumulators, p, maps_of(p, work.product)[RESULT_MAP], work, warp_row);
      await_free_boxes();
    }
    // Whatever TMA did not store goes through the general epilogue.
    const EpilogueSubtile<EVEN_ROWS_FIRST> subtile = {ring.subtile(warp), p.products[work.product],
                                                      p.sizes};
    subtile.finish_all<1, SUBTILES>(accumulators, work, warp_row, 0,
                                    [&](int number) { return finishes_subtile(warp, number); });
  });
  multiplier.leave();
  bulk.send_what_is_held();
  if constexpr (STORES_IN_BULK) await_free_boxes();
  // A block's shared memory must outlive the other blocks' reads of it.
  if constexpr (K_PARTS > 1) sync_cluster_relaxed();
}
