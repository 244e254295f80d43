// Fills each stage as soon as the consumers have emptied it.
#pragma once
#include "gemm/hopper/ring.cuh"
#include "ptx/async_copy.cuh"

// TMA needs aligned rows. With GATHERS_A the producer's whole warpgroup copies a
// float32 A instead, element by element, into the same layout: a lane takes a column, a warp every
// 4th row.
template <class A = TileA>
DEVICE void gather_a(u8* stage, const Input& a, const Work& work, int k, int m) {
  const u32 lane = threadIdx.x % WARP, first_row = threadIdx.x / WARP % PRODUCER_WARPS;
  const u32 my_place = A::place(first_row, lane);
  const int rows_left = m - work.row - first_row;
  UNROLL for (int box = 0; box < A::BOXES; ++box) {
    const int column = k + box * WARP + lane, bytes = column < work.k_end ? sizeof(f32) : 0;
    const Element* from = row_of(a, work.batch, work.row + first_row) + column * a.k_stride;
    _Pragma("unroll 4") for (int rows = 0; rows < TILE_M; rows += 8) {
      UNROLL for (int i = 0; i < 8; i += PRODUCER_WARPS, from += PRODUCER_WARPS * a.row_stride) {
        Element* to = A::at(stage + rows * A::LINE_BYTES, my_place, i, box * WARP);
        copy_async<sizeof(f32)>(reinterpret_cast<u8*>(to), from, rows + i < rows_left ? bytes : 0);
      }
    }
  }
}

DEVICE void produce(const Parameters& p, Ring ring, bool drives_tma) {
  for_each_tile(p.sizes, [&](const Work& work) {
    const auto& maps = p.maps[work.product].of;
    const Product& product = p.products[work.product];
    const int a_batch = product.a.batch_stride ? work.batch : 0;
    const int b_batch = product.b.batch_stride ? work.batch : 0;
    NO_UNROLL for (int k = work.k_begin; k < work.k_end; k += STEP_K, ring.advance()) {
      const u32 offset = ring.slot * STAGE_BYTES, stage = ring.address + offset;
      const u32 filled = ring.filled(ring.slot);
      barrier_wait(ring.emptied(ring.slot), ring.phase ^ 1);
      if (drives_tma) {
        barrier_arrive_expecting(filled, p.copied_bytes);
        if constexpr (!GATHERS_A) TileA::fetch(stage, maps[A_MAP], filled, work.row, k, a_batch, 0);
        TileB::fetch(stage + TileA::BYTES, maps[B_MAP], filled, work.column, k, b_batch,
                     blockIdx.x % CLUSTER);
      }
      if constexpr (GATHERS_A) {
        gather_a(ring.memory + offset, product.a, work, k, p.sizes.m);
        arrive_after_copies(filled);
      }
    }
  });
  if constexpr (GATHERS_A) {
    commit_copies();
    await_copies<0>();
  }
}
