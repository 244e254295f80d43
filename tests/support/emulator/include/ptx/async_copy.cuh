#pragma once
#include "ptx/shared_memory.cuh"

template <int BYTES> DEVICE void copy_async(u8* to, const void* from, int valid) {
  if ((u64(to) | u64(from)) % BYTES) emu_fail("cp.async has a misaligned address");
  for (int i = 0; i < BYTES / 2; ++i) ((u16*)to)[i] = 2 * i < valid ? ((const u16*)from)[i] : 0;
}
DEVICE void arrive_after_copies(u32 barrier) { emu_mbarrier_arrive(barrier, -1, 0); }
DEVICE void commit_copies() {}
template <int STILL_PENDING> DEVICE void await_copies() {}
