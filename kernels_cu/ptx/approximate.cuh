// The hardware's approximations. Unlike the exact functions they have no branches.
#pragma once
#include "common/types.cuh"

// Within 2 units in the last place, and 0 below the normal floats.
DEVICE f32 hardware_exp2(f32 x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// Within 1 unit in the last place.
DEVICE f32 hardware_reciprocal(f32 x) {
  asm("rcp.approx.f32 %0, %0;" : "+f"(x));
  return x;
}
