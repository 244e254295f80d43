// Conversions to and from the 16-bit floats, all rounding to the nearest even.
#pragma once
#include "common/types.cuh"

DEVICE f32 f16_to_f32(f16 x) {
  f32 result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x.bits));
  return result;
}

DEVICE f16 to_f16(f32 x) {
  f16 result;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(x));
  return result;
}

DEVICE f16 to_f16(f64 x) {
  f16 result;
  asm("cvt.rn.f16.f64 %0, %1;" : "=h"(result.bits) : "d"(x));
  return result;
}

DEVICE bf16 to_bf16(f32 x) {
  bf16 result;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(x));
#else
  const u32 bits = __float_as_uint(x);
  result.bits = x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
  return result;
}

// Two bfloat16 values in one register, `low` first in memory.
DEVICE u32 to_bf16_pair(f32 low, f32 high) {
#if __CUDA_ARCH__ >= 800
  u32 result;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(result) : "f"(high), "f"(low));
  return result;
#else
  return to_bf16(low).bits | u32(to_bf16(high).bits) << 16;
#endif
}

DEVICE u32 to_f16_pair(f32 low, f32 high) {
#if __CUDA_ARCH__ >= 800
  u32 result;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(result) : "f"(high), "f"(low));
  return result;
#else
  return to_f16(low).bits | u32(to_f16(high).bits) << 16;
#endif
}
