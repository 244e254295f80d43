#pragma once
#include "ptx/shared_memory.cuh"

UNCHECKED inline const u8* row_given_by(const char* all, int lane) {
  return *(const u8**)(all + lane * 64);
}

DEVICE void load_matrices(u32 (&fragment)[4], const u8* row) {
  if (u64(row) % 16) emu_fail("ldmatrix has a misaligned row");
  const char* all = emu_exchange(&row, sizeof(row));
  const int lane = lane_number();
  for (int i = 0; i < 4; ++i) fragment[i] = ((u32*)row_given_by(all, 8 * i + lane / 4))[lane % 4];
}

DEVICE void load_matrices_transposed(u32 (&fragment)[4], const u8* row) {
  if (u64(row) % 16) emu_fail("ldmatrix has a misaligned row");
  const char* all = emu_exchange(&row, sizeof(row));
  const int lane = lane_number();
  const auto at = [&](int row) { return u32(((u16*)row_given_by(all, row))[lane / 4]); };
  for (int i = 0, first = lane % 4 * 2; i < 4; ++i, first += 8)
    fragment[i] = at(first) | at(first + 1) << 16;
}

template <class Piece> DEVICE void mma(f32* d, const u32 (&a)[4], u32 b0, u32 b1) {
  const u32 registers[] = {a[0], a[1], a[2], a[3], b0, b1};
  emu_mma(d, is_same<Piece, f16>, registers);
}

template <int FOURS> UNCHECKED void mma(f64* d, const f64 (&a)[FOURS * 2], const f64 (&b)[FOURS]) {
  f64 mine[3 * FOURS];
  memcpy(mine, a, sizeof(a));
  memcpy(mine + 2 * FOURS, b, sizeof(b));
  const auto* all = (const f64(*)[8])emu_exchange(mine, sizeof(mine));
  const int g = lane_number() / 4, t = lane_number() % 4;
  for (int i = 0; i < 4; ++i)
    for (int k = 0; k < 4 * FOURS; ++k)
      d[i] = __builtin_fma(all[4 * g + k % 4][k / 4 * 2 + i / 2],
                           all[4 * (2 * t + i % 2) + k % 4][2 * FOURS + k / 4], d[i]);
}

DEVICE u32 fresh_block_number() { return blockIdx.x; }
