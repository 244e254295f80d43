#pragma once
#include "common/types.cuh"

DEVICE void store_relaxed(u64* to, u64 word) { atomicExch(to, word); }
DEVICE u64 load_relaxed(const u64* from) { return atomicAdd(const_cast<u64*>(from), 0ull); }
