#pragma once
#include "ptx/wgmma_descriptor.cuh"

DEVICE u64 with_low_half(u64 description, u32 low) { return description >> 32 << 32 | low; }
DEVICE void wgmma_begin() {}
DEVICE void wgmma_commit() { emu_commit_wgmma(); }
template <int STILL_PENDING> DEVICE void wgmma_await() { emu_await_wgmma(STILL_PENDING); }
template <class T> DEVICE void pin(T&) {}
template <int COUNT> DEVICE void give_up_registers() {}
template <int COUNT> DEVICE void claim_registers() {}

template <class Piece, int A_MN_MAJOR, int B_MN_MAJOR, int COUNT>
DEVICE void wgmma(f32 (&d)[COUNT], u64 a, u64 b, int keep) {
  emu_wgmma(d, 2 * COUNT, is_same<Piece, f16>, nullptr, a, A_MN_MAJOR, b, B_MN_MAJOR, keep);
}
template <class Piece, int B_MN_MAJOR, int COUNT>
DEVICE void wgmma(f32 (&d)[COUNT], const u32 (&a)[4], u64 b, int keep) {
  emu_wgmma(d, 2 * COUNT, is_same<Piece, f16>, a, 0, false, b, B_MN_MAJOR, keep);
}
