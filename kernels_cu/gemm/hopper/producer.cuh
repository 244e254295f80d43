// Fills each stage as soon as the consumers have emptied it.
#pragma once
#include "gemm/hopper/scales.cuh"
#include "ptx/async_copy.cuh"

// TMA needs aligned rows. With GATHERS_A the producer's whole warpgroup copies a
// float32 A instead, element by element, into the same layout: a lane takes a column, a warp every
// 4th row.
template <class A>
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

// `before_first` runs when the first stage is free.
template <class F, class Before>
DEVICE void fill_stages(const Parameters& p, const TensorMap* maps, Ring& ring, const Work& work,
                        u32 copied_bytes, bool drives_tma, Before before_first) {
  using A = typename F::A;
  const Product& product = p.products[work.product];
  [[maybe_unused]] const int a_batch = product.a.batch_stride ? work.batch : 0;
  const int b_batch = product.b.batch_stride ? work.batch : 0;
  NO_UNROLL for (int k = work.k_begin; k < work.k_end; k += F::STEP_K, ring.advance()) {
    const u32 offset = ring.slot * STAGE_BYTES, stage = ring.address + offset;
    const u32 filled = ring.filled(ring.slot);
    barrier_wait(ring.emptied(ring.slot), ring.phase ^ 1);
    if (k == work.k_begin) before_first();
    if (drives_tma && (!Config::SCALES || elect_one())) {
      barrier_arrive_expecting(filled, copied_bytes);
      if constexpr (!GATHERS_A) A::fetch(stage, maps[A_MAP], filled, work.row, k, a_batch, 0);
      F::B::fetch(stage + A::BYTES, maps[B_MAP], filled, work.column, k, b_batch,
                  blockIdx.x % CLUSTER);
    }
    if constexpr (GATHERS_A) {
      gather_a<A>(ring.memory + offset, product.a, work, k, p.sizes.m);
      arrive_after_copies(filled);
    } else if constexpr (Config::SCALES) {
      __syncwarp();
    }
  }
}

// One thread `drives_tma`; with SCALES, one warp.
template <class P> DEVICE void produce(const P& p, Ring ring, bool drives_tma) {
  for_each_tile(p.sizes, [&](const Work& work) {
    const auto& maps = p.maps[work.product];
    if constexpr (Config::SCALES) {
      constexpr u32 FALLBACK_BYTES = Fallback::B::BYTES + !GATHERS_A * Fallback::A::BYTES;
      const TileCheck check(p.products[work.product], work, p.sizes);
      const auto send = [&] { if (drives_tma) check.send(ring.exponents(ring.slot)); };
      if (check.passes)
        fill_stages<Usual>(p, maps.of, ring, work, p.copied_bytes, drives_tma, send);
      else fill_stages<Fallback>(p, maps.fallback, ring, work, FALLBACK_BYTES, drives_tma, send);
    } else {
      fill_stages<Usual>(p, maps.of, ring, work, p.copied_bytes, drives_tma, [] {});
    }
  });
  if constexpr (GATHERS_A) {
    commit_copies();
    await_copies<0>();
  }
  // A block's barriers must outlive the other block's arrivals at them.
  if constexpr (CLUSTER > 1)
    NO_UNROLL for (int left = STAGES; left > 0; --left, ring.advance())
      barrier_wait(ring.emptied(ring.slot), ring.phase ^ 1);
}
