// Hopper's barriers: mbarriers that count arrivals and bytes, named barriers, and the cluster's.
#pragma once
#include "common/types.cuh"

DEVICE void barrier_init(u32 barrier, u32 arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(barrier), "r"(arrivals) : "memory");
}

// Makes new barriers visible to the copy engine and to the cluster.
DEVICE void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

DEVICE void barrier_arrive(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(barrier) : "memory");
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

// Compile with -DSPIN_LIMIT=n while changing a pipeline: a deadlock then traps, and frees the GPU.
DEVICE void barrier_wait(u32 barrier, u32 parity) {
  [[maybe_unused]] u32 tries = 0;
  for (u32 done = 0; !done;) {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                 "selp.u32 %0, 1, 0, p; }" : "=r"(done) : "r"(barrier), "r"(parity) : "memory");
#ifdef SPIN_LIMIT
    if (++tries > SPIN_LIMIT) __trap();
#endif
  }
}

// Barrier 0 is __syncthreads.
template <int THREADS> DEVICE void sync_named(u32 number) {
  asm volatile("bar.sync %0, %1;" :: "r"(number), "n"(THREADS) : "memory");
}

DEVICE void sync_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}
