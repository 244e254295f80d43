#pragma once
#include "common/types.cuh"

DEVICE bool elect_one() { return lane_number() == 0; }
DEVICE void barrier_init(u32 barrier, u32 arrivals) { emu_mbarrier_init(barrier, arrivals); }
DEVICE void publish_barriers() { emu_proxy_fence(); }
DEVICE void barrier_arrive(u32 barrier) { emu_mbarrier_arrive(barrier, -1, 0); }
DEVICE void barrier_arrive_for(u32 barrier, u32 count) {
  while (count--) barrier_arrive(barrier);
}
DEVICE void barrier_arrive_at(u32 barrier, u32 rank) { emu_mbarrier_arrive(barrier, rank, 0); }
DEVICE void barrier_arrive_expecting(u32 at, u32 bytes) { emu_mbarrier_arrive(at, -1, bytes); }
DEVICE void barrier_wait(u32 barrier, u32 parity) { emu_mbarrier_wait(barrier, parity); }
template <int THREADS> DEVICE void sync_named(u32 n) { emu_named_barrier(n, THREADS, true); }
template <int THREADS> DEVICE void arrive_named(u32 n) { emu_named_barrier(n, THREADS, false); }
