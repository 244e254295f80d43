// Copies from global to shared memory that bypass the registers. Before 8.0 they are plain copies.
#pragma once
#include "ptx/shared_memory.cuh"

// Copies the first `valid` of BYTES bytes, and fills the rest with zeros. If none is valid,
// `from` is not read.
template <int BYTES> DEVICE void copy_async(u8* to, const void* from, int valid) {
#if __CUDA_ARCH__ >= 800
  if constexpr (BYTES == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :: "r"(shared_address(to)), "l"(from), "r"(valid) : "memory");
    return;
  } else if constexpr (BYTES >= 4) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
                 :: "r"(shared_address(to)), "l"(from), "n"(BYTES), "r"(valid) : "memory");
    return;
  }
#endif
  if (BYTES == 16 && valid == 16) {
    *reinterpret_cast<uint4*>(to) = *static_cast<const uint4*>(from);
  } else {
    for (int i = 0; i < BYTES / 2; ++i)
      reinterpret_cast<u16*>(to)[i] = 2 * i < valid ? static_cast<const u16*>(from)[i] : 0;
  }
}

// Arrives at an mbarrier once all of this thread's copies so far have landed.
DEVICE void arrive_after_copies(u32 barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" :: "r"(barrier) : "memory");
}

DEVICE void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int STILL_PENDING> DEVICE void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" :: "n"(STILL_PENDING) : "memory");
#endif
}
