// Tells the cache which memory a later load will want.
#pragma once
#include "common/types.cuh"

DEVICE void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" :: "l"(address));
}

// Prefetches a range, which must be whole, aligned runs of 16 bytes. Before 9.0 this does nothing.
DEVICE void prefetch_to_l2(const void* address, u32 bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" :: "l"(address), "r"(bytes));
#endif
}
