// TMA, Hopper's tensor memory accelerator: boxes of a tensor to and from shared memory.
#pragma once
#include "common/types.cuh"

DEVICE void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" :: "l"(&map) : "memory");
}

DEVICE void load_box(u32 to, const TensorMap& map, u32 barrier, int x, int y, int z) {
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
               "[%0], [%1, {%3, %4, %5}], [%2];"
               :: "r"(to), "l"(&map), "r"(barrier), "r"(x), "r"(y), "r"(z) : "memory");
}

DEVICE void load_box(u32 to, const TensorMap& map, u32 barrier, int x, int y, int z, int w) {
  asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
               "[%0], [%1, {%3, %4, %5, %6}], [%2];"
               :: "r"(to), "l"(&map), "r"(barrier), "r"(x), "r"(y), "r"(z), "r"(w) : "memory");
}

// Loads to that place in each of the first BLOCKS blocks of the cluster.
template <int BLOCKS>
DEVICE void multicast_box(u32 to, const TensorMap& map, u32 barrier, int x, int y, int z) {
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
               ".multicast::cluster [%0], [%1, {%3, %4, %5}], [%2], %6;"
               :: "r"(to), "l"(&map), "r"(barrier), "r"(x), "r"(y), "r"(z),
                  "h"(u16((1 << BLOCKS) - 1)) : "memory");
}

// Makes this thread's writes to shared memory visible to TMA and to wgmma.
DEVICE void publish_to_tma() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// What lies beyond the tensor's edges is not written.
DEVICE void store_box(const TensorMap& map, u32 from, int x, int y, int z) {
  asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%2, %3, %4}], [%1];"
               :: "l"(&map), "r"(from), "r"(x), "r"(y), "r"(z) : "memory");
}

DEVICE void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Waits until this thread's stores have read their shared memory.
template <int STILL_PENDING> DEVICE void await_store_reads() {
  asm volatile("cp.async.bulk.wait_group.read %0;" :: "n"(STILL_PENDING) : "memory");
}
