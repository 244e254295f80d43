// Multiplies each stage of a tile as soon as it is filled.
#pragma once
#include "gemm/hopper/ring.cuh"
#include "tile/ping_pong.cuh"

// One warp's way through the ring.
struct Multiplier {
  Ring ring;
  int warp, group = warp / 4, warp_row = (TAKE_TURNS ? warp % 4 : warp) * 16;
  u32 my_place = SPLITS_A ? Fragments<TileA>::place_of_lane(warp_row) : 0;
  PingPongBarrier<Config::PING_PONG, 2, 5> ping_pong{warp};  // `exchange_accumulators` has 1 to 4

  template <class A> DEVICE void receive(const Ring& at, Fragments<A>& fragments) const {
    barrier_wait(at.filled(at.slot), at.phase);
    if constexpr (SPLITS_A) fragments.split(at.memory + at.slot * STAGE_BYTES, my_place);
  }

  DEVICE void release(u32 slot) const {
    const int lane = threadIdx.x % WARP;
    if constexpr (CLUSTER > 1) {
      if (lane < CLUSTER) barrier_arrive_at(ring.emptied(slot), lane);
    } else if (lane == 0) {
      barrier_arrive(ring.emptied(slot));
    }
  }

  // Sums this warpgroup's steps of a tile. `meanwhile` runs at least once, if it can when the
  // tensor cores are busy.
  template <class F>
  DEVICE void multiply(f32 (&accumulators)[ACCUMULATORS], const Work& work, F meanwhile) {
    constexpr bool STARTS_FROM_ZEROS = PIECES > 1 || TAKE_TURNS;
    f32 step_accumulators[ACCUMULATORS];
    if constexpr (STARTS_FROM_ZEROS) UNROLL for (f32& sum : accumulators) sum = 0;
    pin(accumulators);
    Ring mine = ring;
    int k = work.k_begin, still_read = -1;
    if (TAKE_TURNS && ring.slot % 2 != group) mine.advance(), k += STEP_K;

    const auto step = [&](Fragments<TileA>& fragments, Fragments<TileA>& next) {
      const u32 slot = mine.slot;
      const bool is_first = k == work.k_begin;
      if constexpr (!Config::SPLITS_AHEAD) receive(mine, fragments);
      ping_pong.take();
      start_stage(accumulators, step_accumulators, fragments, mine.address + slot * STAGE_BYTES,
                  warp_row, STARTS_FROM_ZEROS || !is_first);
      ping_pong.pass();
      UNROLL for (int i = 0; i <= TAKE_TURNS; ++i) mine.advance(), k += STEP_K;
      if (Config::SPLITS_AHEAD && k < work.k_end) receive(mine, next);
      wgmma_await<RUNS_AHEAD>();
      if constexpr (RUNS_AHEAD) {
        if (still_read >= 0) release(still_read);
        still_read = slot;
      } else {
        release(slot);
        add_step(accumulators, step_accumulators);
      }
      if (!is_first) meanwhile();
      return k < work.k_end;
    };
    if (k < work.k_end) {
      // The two swap roles, and are never copied. The compiler would drop such a copy, and split
      // into registers that the tensor cores still read. The zeros show it that
      // `other` holds nothing from the tile before.
      Fragments<TileA> one, other = {};
      if constexpr (Config::SPLITS_AHEAD) {
        receive(mine, one);
        NO_UNROLL while (step(one, other) && step(other, one)) {}
      } else {
        NO_UNROLL while (step(one, one)) {}
      }
    }
    if constexpr (TAKE_TURNS) ring.skip(ceil_div(work.k_end - work.k_begin, STEP_K));
    else ring = mine;
    meanwhile();
    if constexpr (RUNS_AHEAD) {
      wgmma_await<0>();
      if (still_read >= 0) release(still_read);
    }
    pin(accumulators);
  }

  // No barrier is left with an arrival that nobody waits for.
  DEVICE void leave() const {
    if (group == (TAKE_TURNS ? ring.slot % 2 : 0)) ping_pong.take();
  }
};
