// The producers' main loop, which fills each stage as soon as the consumers have emptied it.
#pragma once
#include "gemm/hopper/gather.cuh"
#include "gemm/hopper/scales.cuh"
#include "gemm/hopper/split_b.cuh"

// Whether all four producer warps have work. If TMA does it all, one thread is the only producer.
constexpr bool HAS_ALL_PRODUCERS = Usual::GATHERS_A || Usual::SPLITS_B || Config::SCALES;

// Starting a TMA copy takes a warp about as long as its share of splitting. So if B is always
// split, a fifth warp, the driver, does nothing but start copies. The next two constants name the
// warps that start the copies of a stage, and of a float32 B.
constexpr bool HAS_DRIVER = Usual::SPLITS_B;
constexpr int STAGE_DRIVER = HAS_DRIVER ? PRODUCER_WARPS : 0;
constexpr int WHOLE_B_DRIVER = HAS_DRIVER ? PRODUCER_WARPS : 1;

// How many steps early a float32 B is copied. A warp that both copies and splits B needs a lead of
// one step to hide the copy's latency.
constexpr int WHOLE_B_LEAD = !HAS_DRIVER || Config::GATHERS_B;

// If no launch writes an operand, its first stage is fetched while the previous kernel still runs.
// Fetching more stages would only delay the other operand's first.
constexpr bool EARLY_A = Config::A_IS_CONSTANT, EARLY_B = Config::B_IS_CONSTANT;
static_assert(!(EARLY_A && Usual::GATHERS_A) && !(EARLY_B && Usual::SPLITS_B));

struct Producer {
  const Parameters& p;
  Ring ring;
  int warp;
  bool is_first_stage = true;
  u32 exponents_phase = 0;
  u32 landed_phases = 0;  // a phase bit for each stage, since only some tiles may split B

  DEVICE bool only_drives() const { return HAS_DRIVER && warp == PRODUCER_WARPS; }

  DEVICE static int batch_of(const Input& input, const Work& work) {
    return input.batch_stride ? work.batch : 0;
  }

  template <class F> DEVICE void fetch_a(const TensorMap* maps, const Work& work, int k) const {
    F::A::fetch(ring.address + ring.slot * STAGE_BYTES, maps[0], ring.filled(ring.slot), work.row,
                k, batch_of(p.products[work.product].a, work), 0);
  }

  template <class F> DEVICE void fetch_b(const TensorMap* maps, const Work& work, int k) const {
    F::B::fetch(ring.address + ring.slot * STAGE_BYTES + B_OFFSET, maps[!F::GATHERS_A],
                ring.filled(ring.slot), work.column, k, batch_of(p.products[work.product].b, work),
                blockIdx.x % SHARERS);
  }

  DEVICE bool drives_stages() const {
    return !HAS_ALL_PRODUCERS || (warp == STAGE_DRIVER && elect_one());
  }

  // Waits until the stage is empty, and starts the copies that the consumers read directly: A, and
  // B unless it has to be split first.
  template <class F> DEVICE void copy_stage(const TensorMap* maps, const Work& work, int k) {
    using A = typename F::A;
    const u32 filled = ring.filled(ring.slot);
    [[maybe_unused]] const bool is_early = is_same<F, Usual> && is_first_stage;
    is_first_stage = false;
    barrier_wait(ring.emptied(ring.slot), ring.phase ^ 1);
    if (drives_stages()) {
      if constexpr (ARRIVALS<F> < FILLED_ARRIVALS)
        barrier_arrive_for(filled, FILLED_ARRIVALS - ARRIVALS<F>);
      barrier_arrive_expecting(filled, F::SPLITS_B ? !F::GATHERS_A * A::BYTES : p.copied_bytes);
      if constexpr (!F::GATHERS_A)
        if (!(EARLY_A && is_early)) fetch_a<F>(maps, work, k);
      if constexpr (!F::SPLITS_B)
        if (!(EARLY_B && is_early)) fetch_b<F>(maps, work, k);
    }
    if constexpr (HAS_ALL_PRODUCERS) __syncwarp();
    if constexpr (F::GATHERS_A) {
      if (only_drives()) return;
      gather<A, F::A_MN_MAJOR>(ring.memory + ring.slot * STAGE_BYTES, p.products[work.product].a,
                               work, work.row, p.sizes.m, k);
      arrive_after_copies(filled);
    }
  }

  // Starts the copy of one step of a float32 B. If it lands in memory that the consumers read
  // (`was_read`), it must wait until they empty the stage. Otherwise it waits only until the
  // stage's previous B has been split.
  template <class F>
  DEVICE void copy_whole_b(const TensorMap* maps, const Work& work, int step,
                           const RingCursor<STAGES>& at) const {
    using WholeB = typename F::WholeB;
    const Input& b = p.products[work.product].b;
    const int k = work.k_begin + step * F::STEP_K;
    const u32 offset = at.slot * STAGE_BYTES + WHOLE_B_OFFSET;
    const u32 landed = ring.whole_b_landed(at.slot);
    const bool was_read = !WHOLE_B_LEAD || SPLITS_IN_PLACE || (Config::SCALES && step < STAGES);
    if (F::GATHERS_B ? only_drives() : warp != WHOLE_B_DRIVER) return;
    barrier_wait(was_read ? ring.emptied(at.slot) : ring.filled(at.slot), at.phase ^ 1);
    if constexpr (F::GATHERS_B) {
      gather<WholeB, Config::B_MN_MAJOR>(ring.memory + offset, b, work, work.column, p.sizes.n, k);
      arrive_after_copies(landed);
    } else if (elect_one()) {
      barrier_arrive_expecting(landed, WholeB::BYTES);
      WholeB::fetch(ring.address + offset, maps[!F::GATHERS_A], landed, work.column, k,
                    batch_of(b, work), 0);
    }
    __syncwarp();
  }

  // Waits for the stage's float32 B to land, and splits it.
  template <class F> DEVICE void split_stage() {
    barrier_wait(ring.whole_b_landed(ring.slot), landed_phases >> ring.slot & 1);
    landed_phases ^= 1 << ring.slot;
    split_b<F>(ring.memory, ring.slot * STAGE_BYTES);
    barrier_arrive(ring.filled(ring.slot));
  }

  // Fills all the stages of one tile. Warps with no part in that only keep their place in the ring.
  template <class F> DEVICE void fill_stages(const TensorMap* maps, const Work& work) {
    const int steps = ceil_div<u32>(work.k_end - work.k_begin, F::STEP_K);
    if constexpr (F::SPLITS_B) {
      RingCursor<STAGES> ahead = ring;
      NO_UNROLL for (int step = -WHOLE_B_LEAD; step < steps; ++step, ahead.advance()) {
        if (step + WHOLE_B_LEAD < steps) copy_whole_b<F>(maps, work, step + WHOLE_B_LEAD, ahead);
        if (step < 0) continue;
        // Without a lead, B's landing shows that the stage is empty, so the warps that only split
        // need not wait for that in copy_stage.
        if (WHOLE_B_LEAD || F::GATHERS_A || only_drives())
          copy_stage<F>(maps, work, work.k_begin + step * F::STEP_K);
        if (!only_drives()) split_stage<F>();
        ring.advance();
      }
    } else if (F::GATHERS_A || warp == 0) {
      NO_UNROLL for (int k = work.k_begin; k < work.k_end; k += F::STEP_K, ring.advance())
        copy_stage<F>(maps, work, k);
    } else {
      ring.skip(steps);
    }
  }

  // Fills a tile of the scaled route, in the format that its row summaries allow. The first stage
  // is fetched in the usual format during the check, and a tile that falls back discards it.
  template <class P> DEVICE void fill_checked(const P& product, const TensorMap* maps, Work work) {
    if (Usual::GATHERS_A || warp == 0) copy_stage<Usual>(maps, work, work.k_begin);
    ring.advance();
    const TileCheck check(product, work, p.sizes);
    if (warp == 1) check.send(ring, exponents_phase);
    exponents_phase ^= 1;
    if (check.passes) {
      work.k_begin = lesser(work.k_begin + Usual::STEP_K, work.k_end);
      fill_stages<Usual>(maps, work);
    } else if constexpr (Config::SCALES) {
      // A warp that has skipped stages is too far ahead to tell their barriers' phases apart.
      sync_named<PRODUCERS>(ALL_PRODUCERS_BARRIER);
      fill_stages<Fallback>(maps + FIRST_FALLBACK_MAP, work);
    }
  }

  DEVICE void run(const Work& first) {
    if ((EARLY_A || EARLY_B) && drives_stages()) {
      if constexpr (EARLY_A) fetch_a<Usual>(maps_of(p, first.product), first, first.k_begin);
      if constexpr (EARLY_B) fetch_b<Usual>(maps_of(p, first.product), first, first.k_begin);
    }
    for_each_tile(p, first, [&](const auto& work) {
      const TensorMap* maps = maps_of(p, work.product);
      if constexpr (Config::SCALES) fill_checked(p.products[work.product], maps, work);
      else fill_stages<Usual>(maps, work);
    });
    // The next kernel may start only now. Any sooner, its blocks would crowd onto the few idle SMs.
    if (Config::LETS_NEXT_START && warp == 0) let_next_kernel_start();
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
