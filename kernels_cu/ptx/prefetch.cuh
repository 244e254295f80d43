// Tells the cache which memory a later load will want, and which it probably will not.
#pragma once
#include "common/types.cuh"

DEVICE void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" :: "l"(address));
}

// Whole runs of 16 bytes. Older GPUs ignore it.
DEVICE void prefetch_to_l2(const void* address, u32 bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" :: "l"(address), "r"(bytes));
#endif
}

DEVICE void store_evicting_first(u32* to, const u32 (&words)[4]) {
  asm volatile("st.global.cs.v4.u32 [%0], {%1, %2, %3, %4};"
               :: "l"(to), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]) : "memory");
}
