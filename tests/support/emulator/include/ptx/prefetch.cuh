#pragma once
#include "common/vector.cuh"

DEVICE void prefetch_to_l2(const void*) {}
DEVICE void prefetch_to_l2(const void*, u32) {}
