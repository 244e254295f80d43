// Hopper's barriers: mbarriers that count arrivals and bytes, and named barriers.
#pragma once
#include "common/types.cuh"

// True in one lane of the warp. Unlike a test of the lane's number, it keeps registers uniform.
DEVICE bool elect_one() {
  u32 is_elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(is_elected));
  return is_elected;
}

DEVICE void barrier_init(u32 barrier, u32 arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(barrier), "r"(arrivals) : "memory");
}

// Makes new barriers visible to TMA and to the cluster.
DEVICE void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

DEVICE void barrier_arrive(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(barrier) : "memory");
}

DEVICE void barrier_arrive_for(u32 barrier, u32 count) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0], %1;"
               :: "r"(barrier), "r"(count) : "memory");
}

// Arrives at the same barrier of block `rank` in the cluster.
DEVICE void barrier_arrive_at(u32 barrier, u32 rank) {
  asm volatile("{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
               "mbarrier.arrive.shared::cluster.b64 _, [remote]; }"
               :: "r"(barrier), "r"(rank) : "memory");
}

DEVICE void barrier_arrive_expecting(u32 barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               :: "r"(barrier), "r"(bytes) : "memory");
}

// Compile with -DBOUND_SPINS while changing a pipeline: a deadlock then traps, and frees the GPU.
#ifdef BOUND_SPINS
#define COUNT_TRY "add.u32 tries, tries, 1; setp.gt.u32 done, tries, 4000000; @done trap;"
#else
#define COUNT_TRY
#endif

// The loop is in PTX so that the compiler sees no divergence, and keeps using uniform registers.
DEVICE void barrier_wait(u32 barrier, u32 parity) {
  asm volatile("{ .reg .pred done; .reg .u32 tries; mov.u32 tries, 0; again: " COUNT_TRY
               "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; }"
               :: "r"(barrier), "r"(parity) : "memory");
}

// Barrier 0 is __syncthreads.
template <int THREADS> DEVICE void sync_named(u32 number) {
  asm volatile("bar.sync %0, %1;" :: "r"(number), "n"(THREADS) : "memory");
}

// Counts toward another warp's `sync_named`, without waiting.
template <int THREADS> DEVICE void arrive_named(u32 number) {
  asm volatile("bar.arrive %0, %1;" :: "r"(number), "n"(THREADS) : "memory");
}
