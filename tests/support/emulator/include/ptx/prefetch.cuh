#pragma once
#include "common/types.cuh"

DEVICE void prefetch_to_l2(const void*) {}
DEVICE void prefetch_to_l2(const void*, u32) {}
