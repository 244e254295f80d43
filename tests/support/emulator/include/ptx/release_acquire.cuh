#pragma once
#include "common/types.cuh"

DEVICE void store_release(u64* to, u64 word) { atomicExch(to, word); }
DEVICE u64 load_acquire(const u64* from) {
  __threadfence();
  return atomicAdd(const_cast<u64*>(from), 0ull);
}
