// The hardware's power of two: within 2 units in the last place, and 0 below the normal floats.
#pragma once
#include "common/types.cuh"

DEVICE f32 hardware_exp2(f32 x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
