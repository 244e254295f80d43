#pragma once
#include "common/types.cuh"

DEVICE f32 f16_to_f32(f16 x) { return __builtin_bit_cast(_Float16, x.bits); }
template <class T> DEVICE f16 to_f16(T x) { return {__builtin_bit_cast(u16, _Float16(x))}; }

DEVICE bf16 to_bf16(f32 x) {
  const u32 bits = __float_as_uint(x), rounded = bits + 0x7fff + (bits >> 16 & 1);
  return {u16(x != x ? 0x7fff : rounded >> 16)};
}
DEVICE u32 to_bf16_pair(f32 low, f32 high) { return to_bf16(high).bits << 16 | to_bf16(low).bits; }
DEVICE u32 to_f16_pair(f32 low, f32 high) { return to_f16(high).bits << 16 | to_f16(low).bits; }
