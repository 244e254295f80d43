// The product on Hopper. Each block stays on its SM and takes tile after tile. One thread keeps a
// ring of stages filled through the copy engine, and two warpgroups multiply them with wgmma.
// The warpgroups take 64 rows each (GROUPS_M = 2), or the same 64 rows and every other step.
// The blocks of a cluster take tiles one below the other, and share their loads of B.
#include "gemm/hopper_store.cuh"
#include "ptx/async_copy.cuh"
#include "ptx/barrier.cuh"
#include "ptx/cluster.cuh"

constexpr int STAGES = Config::STAGES, STAGE_BYTES = TileA::BYTES + TileB::BYTES;
constexpr int CLUSTER = Config::CLUSTER, CONSUMER_WARPS = 8, PRODUCER_WARPS = 4;
constexpr bool GATHERS_A = Config::GATHERS_A;
constexpr bool TAKE_TURNS = Config::GROUPS_M == 1, STORES_IN_BULK = Config::STORE_BOXES > 0;
constexpr int WARP_BYTES = STORE_BOX_BYTES * (STORES_IN_BULK ? Config::STORE_BOXES : 1);
static_assert(STORE_BOX_BYTES == PATCH_SIZE * sizeof(f32));
static_assert(!TAKE_TURNS || STAGES % 2 == 0, "a stage must always go to the same warpgroup");

constexpr int A_MAP = 0, B_MAP = !GATHERS_A, RESULT_MAP = B_MAP + 1;

struct Parameters {
  struct { TensorMap of[RESULT_MAP + STORES_IN_BULK]; } maps[Config::SIBLINGS];
  Sibling siblings[Config::SIBLINGS];
  Sizes sizes;
};

// Shared memory is the stages, each warp's room for its results, then the barriers.
struct Ring {
  u8* memory;
  u32 address, slot = 0, phase = 0;

  DEVICE Ring() {
    const u32 start = shared_address(dynamic_shared());
    address = (start + 1023) & ~1023u;  // the swizzle repeats every 1024 bytes
    memory = dynamic_shared() + (address - start);
  }
  DEVICE f32* patch(int warp) const {
    return reinterpret_cast<f32*>(memory + STAGES * STAGE_BYTES + warp * WARP_BYTES);
  }
  DEVICE u32 filled(u32 number) const {
    return address + STAGES * STAGE_BYTES + CONSUMER_WARPS * WARP_BYTES + 8 * number;
  }
  DEVICE u32 emptied(u32 number) const { return filled(STAGES + number); }
  DEVICE void advance() {
    if (++slot == STAGES) slot = 0, phase ^= 1;
  }
};

template <class F> DEVICE void for_each_tile(const Sizes& sizes, F f) {
  const Tiling<TILE_M * CLUSTER, TILE_N> tiling(sizes);
  u32 number = blockIdx.x / CLUSTER;
  Work work = tiling.work(number, sizes);
  await_previous_kernel();
  while (true) {
    work.row += blockIdx.x % CLUSTER * TILE_M;
    f(work);
    if ((number += gridDim.x / CLUSTER) >= tiling.count) break;
    work = tiling.work(number, sizes);
  }
}

// The copy engine needs aligned rows. With GATHERS_A the producer's whole warpgroup copies a float32
// A instead, element by element, into the same layout: a lane takes a column, a warp every 4th row.
template <class A = TileA> DEVICE void gather_a(u8* stage, const Input<Element>& a, const Work& work, int k, int m) {
  const u32 lane = threadIdx.x % WARP, first_row = threadIdx.x / WARP % PRODUCER_WARPS;
  const int rows_left = m - work.row - first_row;
  UNROLL for (int box = 0; box < A::BOXES; ++box) {
    const int column = k + box * WARP + lane, bytes = column < work.k_end ? sizeof(f32) : 0;
    const Element* from = a.row(work.batch, work.row + first_row) + column * a.k_stride;
    _Pragma("unroll 4") for (int rows = 0; rows < TILE_M; rows += 8) {
      UNROLL for (int i = 0; i < 8; i += PRODUCER_WARPS, from += PRODUCER_WARPS * a.row_stride) {
        u8* to = reinterpret_cast<u8*>(A::element(stage, first_row + i, lane, rows, box));
        copy_async<sizeof(f32)>(to, from, rows + i < rows_left ? bytes : 0);
      }
    }
  }
}

DEVICE void produce(const Parameters& p, Ring ring, bool drives_copy_engine) {
  for_each_tile(p.sizes, [&](const Work& work) {
    const auto& maps = p.maps[work.sibling].of;
    const Sibling& sibling = p.siblings[work.sibling];
    const int a_batch = sibling.a.batch_stride ? work.batch : 0;
    const int b_batch = sibling.b.batch_stride ? work.batch : 0;
    NO_UNROLL for (int k = work.k_begin; k < work.k_end; k += STEP_K, ring.advance()) {
      const u32 offset = ring.slot * STAGE_BYTES, stage = ring.address + offset, filled = ring.filled(ring.slot);
      barrier_wait(ring.emptied(ring.slot), ring.phase ^ 1);
      if (drives_copy_engine) {
        barrier_arrive_expecting(filled, GATHERS_A ? TileB::BYTES : STAGE_BYTES);
        if constexpr (!GATHERS_A) TileA::fetch(stage, maps[A_MAP], filled, work.row, k, a_batch, 0);
        TileB::fetch(stage + TileA::BYTES, maps[B_MAP], filled, work.column, k, b_batch, blockIdx.x % CLUSTER);
      }
      if constexpr (GATHERS_A) {
        gather_a(ring.memory + offset, sibling.a, work, k, p.sizes.m);
        arrive_after_copies(filled);
      }
    }
  });
  if constexpr (GATHERS_A) {
    commit_copies();
    await_copies<0>();
  }
}

// After taking turns, each warpgroup gets the other's sums for every other patch.
DEVICE void exchange_sums(f32 (&sums)[SUMS], const Ring& ring, int warp) {
  const int lane = threadIdx.x % WARP, group = warp / 4;
  const auto for_each_vector = [&](int first, int owner, auto f) {
    UNROLL for (int number = first; number < lesser(first + 2, SUMS / PATCH_SUMS); ++number)
      if (number % 2 == owner)
        UNROLL for (int i = 0; i < PATCH_SUMS; i += 4) f(sums + number * PATCH_SUMS + i, i * WARP + lane * 4);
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

DEVICE void consume(const Parameters& p, Ring ring, int warp) {
  const int lane = threadIdx.x % WARP, group = warp / 4, warp_row = (TAKE_TURNS ? warp % 4 : warp) * 16;
  const auto release = [&](u32 slot) {
    if constexpr (CLUSTER > 1) {
      if (lane < CLUSTER) barrier_arrive_at(ring.emptied(slot), lane);
    } else if (lane == 0) {
      barrier_arrive(ring.emptied(slot));
    }
  };
  BulkStore<WARP_BYTES / STORE_BOX_BYTES> bulk = {reinterpret_cast<u8*>(ring.patch(warp))};
  for_each_tile(p.sizes, [&](const Work& work) {
    constexpr bool STARTS_FROM_ZEROS = PIECES > 1 || TAKE_TURNS;
    f32 sums[SUMS], step_sums[SUMS];
    if constexpr (STARTS_FROM_ZEROS) UNROLL for (f32& sum : sums) sum = 0;
    int still_read = -1;
    pin(sums);
    NO_UNROLL for (int k = work.k_begin; k < work.k_end; k += STEP_K, ring.advance()) {
      if (TAKE_TURNS && ring.slot % 2 != group) continue;
      barrier_wait(ring.filled(ring.slot), ring.phase);
      const u32 offset = ring.slot * STAGE_BYTES;
      const bool keep = STARTS_FROM_ZEROS || k > work.k_begin;
      multiply_stage(sums, step_sums, ring.memory + offset, ring.address + offset, warp_row, keep);
      if constexpr (RUNS_AHEAD) {
        if (still_read >= 0) release(still_read);
        still_read = ring.slot;
      } else {
        release(ring.slot);
        add_step(sums, step_sums);
      }
      if (k > work.k_begin) bulk.send_what_is_held();
    }
    bulk.send_what_is_held();
    if constexpr (RUNS_AHEAD) {
      wgmma_await<0>();
      if (still_read >= 0) release(still_read);
    }
    pin(sums);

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
  bulk.send_what_is_held();
  if constexpr (STORES_IN_BULK) await_free_boxes();
}

// Wide tiles need more registers than an even share, so the producer's warpgroup gives up its own.
extern "C" __global__ void __launch_bounds__(Config::THREADS, 1) CLUSTER_ATTRIBUTE
KERNEL_NAME(const __grid_constant__ Parameters p) {
  constexpr bool MOVES_REGISTERS = Config::THREADS == (CONSUMER_WARPS + PRODUCER_WARPS) * WARP;
  let_next_kernel_start();
  const Ring ring;
  const int warp = __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0);  // tells the compiler it is uniform
  if (warp == 0 && elect_one()) {
    UNROLL for (int slot = 0; slot < STAGES; ++slot) {
      barrier_init(ring.filled(slot), 1 + GATHERS_A * PRODUCER_WARPS * WARP);
      barrier_init(ring.emptied(slot), 4 * Config::GROUPS_M * CLUSTER);
    }
    publish_barriers();
  } else if (Config::SIBLINGS == 1 && warp == CONSUMER_WARPS && elect_one()) {
    UNROLL for (const TensorMap& map : p.maps[0].of) prefetch_map(map);
  }
  if constexpr (CLUSTER > 1) sync_cluster();
  else __syncthreads();

  if (warp >= CONSUMER_WARPS) {
    if constexpr (MOVES_REGISTERS) give_up_registers<GATHERS_A ? 56 : 40>();
    if constexpr (GATHERS_A) produce(p, ring, threadIdx.x == CONSUMER_WARPS * WARP);
    else if (warp == CONSUMER_WARPS && elect_one()) produce(p, ring, true);
  } else {
    if constexpr (MOVES_REGISTERS) claim_registers<GATHERS_A ? 224 : 232>();
    consume(p, ring, warp);
  }
  // A block's barriers must outlive the other block's arrivals at them.
  if constexpr (CLUSTER > 1) sync_cluster();
}
