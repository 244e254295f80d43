#pragma once
#include "common/types.cuh"

DEVICE f32 hardware_exp2(f32 x) { return x < -126 ? 0 : __builtin_exp2f(x); }
DEVICE f32 hardware_reciprocal(f32 x) { return 1 / x; }
