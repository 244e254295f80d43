// Blocks that run together and reach each other's shared memory, from compute capability 9.0 on.
#pragma once
#include "common/types.cuh"

DEVICE void sync_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// The two halves of a barrier that orders no memory.
DEVICE void arrive_at_cluster() { asm volatile("barrier.cluster.arrive.relaxed;"); }
DEVICE void await_cluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// A cluster barrier that does not wait for earlier writes. It is enough after `publish_barriers`.
DEVICE void sync_cluster_relaxed() { arrive_at_cluster(), await_cluster(); }

// The same place in the shared memory of block `rank`.
template <class T> DEVICE T* in_block(T* shared, u32 rank) {
  T* remote;
  asm("mapa.u64 %0, %1, %2;" : "=l"(remote) : "l"(shared), "r"(rank));
  return remote;
}
