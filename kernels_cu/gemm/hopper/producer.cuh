// Fills each stage as soon as the consumers have emptied it.
#pragma once
#include "gemm/hopper/gather.cuh"
#include "gemm/hopper/scales.cuh"
#include "gemm/hopper/split_b.cuh"

// If TMA does it all, one thread is the only producer.
template <class F> constexpr bool NEEDS_ALL_PRODUCERS = F::GATHERS_A || F::SPLITS_B;
constexpr bool HAS_ALL_PRODUCERS = NEEDS_ALL_PRODUCERS<Usual> || Config::SCALES;

// By so many steps the splitting of B follows its copy, which hides that copy's latency.
constexpr int SPLIT_LAG = STAGES > 4 ? STAGES - 3 : Config::LAG;

struct Producer {
  const Parameters& p;
  Ring ring;
  int warp;
  u32 landed_phases = 0;  // a bit for each stage, since only some tiles may split B

  template <class F> DEVICE void start_tma(const TensorMap* maps, const Work& work, int k) const {
    using A = typename F::A;
    const Product& product = p.products[work.product];
    [[maybe_unused]] const int a_batch = product.a.batch_stride ? work.batch : 0,
                               b_batch = product.b.batch_stride ? work.batch : 0,
                               rank = blockIdx.x % SHARERS;
    const u32 stage = ring.address + ring.slot * STAGE_BYTES, filled = ring.filled(ring.slot);
    if constexpr (ARRIVALS<F> < FILLED_ARRIVALS)
      barrier_arrive_for(filled, FILLED_ARRIVALS - ARRIVALS<F>);
    barrier_arrive_expecting(filled, F::SPLITS_B ? !F::GATHERS_A * A::BYTES : p.copied_bytes);
    if constexpr (F::SPLITS_B && !F::GATHERS_B) {
      const u32 landed = ring.whole_b_landed(ring.slot);
      barrier_arrive_expecting(landed, F::WholeB::BYTES);
      F::WholeB::fetch(stage + WHOLE_B_OFFSET, maps[!F::GATHERS_A], landed, work.column, k, b_batch,
                       rank);
    }
    if constexpr (!F::GATHERS_A) A::fetch(stage, maps[0], filled, work.row, k, a_batch, 0);
    if constexpr (!F::SPLITS_B)
      F::B::fetch(stage + B_OFFSET, maps[!F::GATHERS_A], filled, work.column, k, b_batch, rank);
  }

  template <class F> DEVICE void start_copies(const TensorMap* maps, const Work& work, int k) {
    [[maybe_unused]] const Product& product = p.products[work.product];
    [[maybe_unused]] u8* stage = ring.memory + ring.slot * STAGE_BYTES;
    if (F::GATHERS_A || F::GATHERS_B || warp == 0)
      barrier_wait(ring.emptied(ring.slot), ring.phase ^ 1);
    if (!HAS_ALL_PRODUCERS || (warp == 0 && elect_one())) start_tma<F>(maps, work, k);
    if constexpr (HAS_ALL_PRODUCERS) __syncwarp();
    if constexpr (F::GATHERS_B) {
      gather<typename F::WholeB, Config::B_MN_MAJOR>(stage + WHOLE_B_OFFSET, product.b, work,
                                                     work.column, p.sizes.n, k);
      arrive_after_copies(ring.whole_b_landed(ring.slot));
    }
    if constexpr (F::GATHERS_A) {
      gather<typename F::A, F::A_MN_MAJOR>(stage, product.a, work, work.row, p.sizes.m, k);
      arrive_after_copies(ring.filled(ring.slot));
    }
    ring.advance();
  }

  template <class F> DEVICE void fill_stages(const TensorMap* maps, const Work& work) {
    constexpr int LAG = F::SPLITS_B ? SPLIT_LAG : 0;
    const int steps = ceil_div<u32>(work.k_end - work.k_begin, F::STEP_K);
    if (!NEEDS_ALL_PRODUCERS<F> && warp > 0) return ring.skip(steps);
    [[maybe_unused]] RingCursor<STAGES> behind = ring;
    NO_UNROLL for (int step = 0; step < steps + LAG; ++step) {
      if (LAG == 0 || step < steps) start_copies<F>(maps, work, work.k_begin + step * F::STEP_K);
      if constexpr (F::SPLITS_B) {
        if (step < LAG) continue;
        barrier_wait(ring.whole_b_landed(behind.slot), landed_phases >> behind.slot & 1);
        landed_phases ^= 1 << behind.slot;
        split_b<F>(ring.memory, behind.slot * STAGE_BYTES);
        barrier_arrive(ring.filled(behind.slot));
        behind.advance();
      }
    }
  }

  DEVICE void run() {
    [[maybe_unused]] u32 tile_phase = 0;
    for_each_tile(p, [&](const auto& work) {
      const TensorMap* maps = maps_of(p, work.product);
      if constexpr (Config::SCALES) {
        const TileCheck check(p.products[work.product], work, p.sizes);
        if (warp == 1) check.send(ring, tile_phase);
        tile_phase ^= 1;
        if (!check.passes) {
          // A warp that has skipped stages is too far ahead to tell their barriers' phases apart.
          if (Config::GATHERS_A || Config::GATHERS_B) sync_named<PRODUCERS>(ALL_PRODUCERS_BARRIER);
          return fill_stages<Fallback>(maps + FIRST_FALLBACK_MAP, work);
        }
      }
      fill_stages<Usual>(maps, work);
    });
    if constexpr (Config::GATHERS_A || Config::GATHERS_B) {
      commit_copies();
      await_copies<0>();
    }
    // A block's barriers must outlive the other block's arrivals at them.
    if (SHARERS > 1 && warp == 0)
      NO_UNROLL for (int left = STAGES; left > 0; --left, ring.advance())
        barrier_wait(ring.emptied(ring.slot), ring.phase ^ 1);
  }
};
