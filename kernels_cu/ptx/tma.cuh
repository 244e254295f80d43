// Hopper's bulk copy engine: a box of a 3-D tensor to shared memory. A barrier counts its bytes.
#pragma once
#include "common/types.cuh"

struct alignas(64) TensorMap { u64 opaque[16]; };

DEVICE void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" :: "l"(&map) : "memory");
}

DEVICE void load_box(u32 to, const TensorMap& map, u32 barrier, int x, int y, int z) {
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
               "[%0], [%1, {%3, %4, %5}], [%2];"
               :: "r"(to), "l"(&map), "r"(barrier), "r"(x), "r"(y), "r"(z) : "memory");
}

// The same, to that place in each of the first BLOCKS blocks of the cluster.
template <int BLOCKS>
DEVICE void multicast_box(u32 to, const TensorMap& map, u32 barrier, int x, int y, int z) {
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
               ".multicast::cluster [%0], [%1, {%3, %4, %5}], [%2], %6;"
               :: "r"(to), "l"(&map), "r"(barrier), "r"(x), "r"(y), "r"(z),
                  "h"(u16((1 << BLOCKS) - 1)) : "memory");
}
