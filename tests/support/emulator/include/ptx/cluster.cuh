#pragma once
#include "common/types.cuh"

DEVICE void sync_cluster() { emu_sync_cluster(); }
DEVICE void arrive_at_cluster() {}
DEVICE void await_cluster() {}  // all blocks of a cluster start together here
DEVICE void sync_cluster_relaxed() { emu_sync_cluster(); }
template <class T> DEVICE T* in_block(T* at, u32 rank) { return (T*)emu_in_block(at, rank); }
