#pragma once
#include "ptx/shared_memory.cuh"

// cp.async takes at least four bytes, so a single 16-bit element is a plain copy.
template <int BYTES> DEVICE void copy_async(u8* to, const void* from, int valid) {
  if constexpr (BYTES == 2) *(u16*)to = valid ? *(const u16*)from : 0;
  else emu_copy_async(to, from, BYTES, valid);
}
DEVICE void arrive_after_copies(u32 barrier) { emu_arrive_after_copies(barrier); }
DEVICE void commit_copies() { emu_commit_copies(); }
template <int STILL_PENDING> DEVICE void await_copies() { emu_await_copies(STILL_PENDING); }
