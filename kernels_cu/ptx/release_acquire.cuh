// A flag by which one block tells others that its results are in global memory.
//
// The writing block passes a __syncthreads, and then one thread stores the flag. In a reading
// block, one thread loads the flag until it is set, and then the block passes a __syncthreads.
#pragma once
#include "common/types.cuh"

DEVICE void store_release(u64* to, u64 word) {
  asm volatile("st.release.gpu.global.u64 [%0], %1;" :: "l"(to), "l"(word) : "memory");
}

DEVICE u64 load_acquire(const u64* from) {
  u64 word;
  asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(word) : "l"(from) : "memory");
  return word;
}
