#pragma once
#include "common/vector.cuh"

DEVICE void prefetch_to_l2(const void*) {}
DEVICE void prefetch_to_l2(const void*, u32) {}
DEVICE void store_evicting_first(u32* to, const u32 (&words)[4]) { copy_vector<u32, 4>(to, words); }
