#pragma once
#include "common/types.cuh"

DEVICE void sync_cluster() { emu_sync_cluster(); }
template <class T> DEVICE T* in_block(T* at, u32 rank) { return (T*)emu_in_block(at, rank); }
