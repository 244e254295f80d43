// The consumers' main loop, which multiplies each stage of a tile as soon as it is filled.
#pragma once
#include "gemm/hopper/scales.cuh"
#include "tile/ping_pong.cuh"

// One consumer warp's position in the ring, which carries over from tile to tile.
struct Multiplier {
  Ring ring;
  int warp, group = warp / 4, warp_row = (TAKE_TURNS ? warp % 4 : warp) * 16;
  PingPongBarrier<Config::PING_PONG, 2, PING_PONG_BARRIERS> ping_pong{warp};
  TileScales scales;

  // Waits until a stage is filled, and splits its A into `fragments` if that is float32.
  template <class F>
  DEVICE void receive(const Ring& at, Fragments<F>& fragments, u32 my_place) const {
    barrier_wait(at.filled(at.slot), at.phase);
    if constexpr (F::SPLITS_A)
      fragments.split(at.memory + at.slot * STAGE_BYTES, my_place, scales.of_rows);
  }

  // Tells the producers that this warp has finished with a stage. With multicast, it tells those of
  // both blocks, since both write to the stage.
  template <class F> DEVICE void release(u32 slot) const {
    const u32 lane = threadIdx.x % WARP, emptied = ring.emptied(slot);
    if constexpr (LANES_RELEASE) {
      if constexpr (F::SPLITS_A) barrier_arrive(emptied);
      else if (lane == 0) barrier_arrive_for(emptied, WARP);
      if (SHARERS > 1 && lane == 0) barrier_arrive_at(emptied, (blockIdx.x + 1) % SHARERS);
    } else if constexpr (SHARERS > 1) {
      if (lane < SHARERS) barrier_arrive_at(emptied, lane);
    } else if (lane == 0) {
      barrier_arrive(emptied);
    }
  }

  // Sums this warpgroup's steps of a tile. `meanwhile` is called at least once, if possible while
  // the tensor cores are busy.
  template <class Meanwhile>
  DEVICE void multiply(f32 (&accumulators)[ACCUMULATORS], const Work& work, Meanwhile meanwhile) {
    if constexpr (Config::SCALES) {
      if (!scales.receive(ring, warp_row)) {
        // The tile falls back. Its first stage was filled in the usual format, so discard that.
        barrier_wait(ring.filled(ring.slot), ring.phase);
        release<Usual>(ring.slot);
        ring.advance();
        return sum_steps<Fallback>(accumulators, work, meanwhile);
      }
    }
    sum_steps<Usual>(accumulators, work, meanwhile);
    if constexpr (Config::SCALES) scales.undo(accumulators);
  }

  template <class F, class Meanwhile>
  DEVICE void sum_steps(f32 (&accumulators)[ACCUMULATORS], const Work& work, Meanwhile meanwhile) {
    constexpr int STEP_K = F::STEP_K;
    constexpr bool STARTS_FROM_ZEROS = F::PIECES > 1 || TAKE_TURNS, RUNS_AHEAD = F::RUNS_AHEAD;
    const u32 my_place = F::SPLITS_A ? Fragments<F>::place_of_lane(warp_row) : 0;
    f32 step_accumulators[ACCUMULATORS], magnified_sums[ACCUMULATORS];
    if constexpr (F::MAGNIFIES_SECOND) {
      UNROLL for (f32& sum : magnified_sums) sum = 0;
      pin(magnified_sums);
    }
    // With undefined accumulators, CUDA 12's assembler would run one wgmma at a time.
    if constexpr (STARTS_FROM_ZEROS || IS_CUDA_12) UNROLL for (f32& sum : accumulators) sum = 0;
    pin(accumulators);
    Ring mine = ring;
    int k = work.k_begin, still_read = -1;
    if (TAKE_TURNS && ring.slot % 2 != group) mine.advance(), k += STEP_K;

    // One step: start the products, prepare the next A while they run, wait for them, and release
    // the stage. With RUNS_AHEAD it waits only for the step before, and releases that one's stage.
    // Returns whether there is another step.
    const auto step = [&](Fragments<F>& fragments, Fragments<F>& next) {
      const u32 slot = mine.slot;
      const bool is_first = k == work.k_begin;
      if constexpr (!F::SPLITS_AHEAD) receive(mine, fragments, my_place);
      ping_pong.take();
      start_stage(accumulators, step_accumulators, magnified_sums, fragments,
                  mine.address + slot * STAGE_BYTES, warp_row, STARTS_FROM_ZEROS || !is_first);
      ping_pong.pass();
      UNROLL for (int i = 0; i <= TAKE_TURNS; ++i) mine.advance(), k += STEP_K;
      if (F::SPLITS_AHEAD && k < work.k_end) receive(mine, next, my_place);
      wgmma_await<RUNS_AHEAD>();
      if constexpr (RUNS_AHEAD) {
        if (still_read >= 0) release<F>(still_read);
        still_read = slot;
      } else {
        release<F>(slot);
        add_step<F>(accumulators, step_accumulators);
      }
      if (!is_first) meanwhile();
      return k < work.k_end;
    };
    if (k < work.k_end) {
      // The two sets of fragments swap roles, and must never be copied. The compiler would drop
      // such a copy, and then split into registers that the tensor cores still read. The zeros tell
      // it that `other` carries nothing over from the previous tile.
      Fragments<F> one, other = {};
      if constexpr (F::SPLITS_AHEAD) {
        receive(mine, one, my_place);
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
      if (still_read >= 0) release<F>(still_read);
    }
    // These sums are a thousandth of the totals, so they can be truncated for a whole tile.
    if constexpr (F::MAGNIFIES_SECOND) {
      pin(magnified_sums);
      UNROLL for (int i = 0; i < ACCUMULATORS; ++i)
        accumulators[i] = fma(magnified_sums[i], 1 / SECOND_MAGNIFICATION, accumulators[i]);
    }
    pin(accumulators);
  }

  // Takes the last turn that was passed on, so that no barrier is left with a pending arrival.
  DEVICE void leave() const {
    if (group == (TAKE_TURNS ? ring.slot % 2 : 0)) ping_pong.take();
  }
};
