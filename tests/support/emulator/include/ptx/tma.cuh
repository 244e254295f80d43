#pragma once
#include "common/types.cuh"

DEVICE void prefetch_map(const TensorMap&) {}
template <int BLOCKS>
DEVICE void multicast_box(u32 to, const TensorMap& map, u32 barrier, int x, int y, int z) {
  emu_load_box(to, &map, barrier, x, y, z, 0, BLOCKS);
}
DEVICE void load_box(u32 to, const TensorMap& map, u32 barrier, int x, int y, int z, int w = 0) {
  emu_load_box(to, &map, barrier, x, y, z, w, 0);
}
DEVICE void publish_to_tma() { emu_proxy_fence(); }
DEVICE void store_box(const TensorMap& map, u32 from, int x, int y, int z) {
  emu_store_box(&map, from, x, y, z);
}
DEVICE void commit_stores() { emu_commit_stores(); }
template <int STILL_PENDING> DEVICE void await_store_reads() { emu_await_stores(STILL_PENDING); }
