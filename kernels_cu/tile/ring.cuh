// Stages of shared memory that a producer fills and consumers empty, in turn.
#pragma once
#include "ptx/barrier.cuh"
#include "ptx/shared_memory.cuh"

// The swizzle repeats every 1024 bytes. After a shuffle, the compiler keeps the address in a
// register instead of asking the hardware for it at every step.
DEVICE u32 first_tile_address() {
  return __shfl_sync(ALL_LANES, (shared_address(dynamic_shared()) + 1023) & ~1023u, 0);
}

// The stage that a thread has come to, and the parity of its mbarriers' phase.
template <int STAGES> struct RingCursor {
  u32 slot = 0, phase = 0;

  DEVICE void advance() {
    if (++slot == STAGES) slot = 0, phase ^= 1;
  }
  DEVICE void skip(u32 steps) {
    phase ^= (slot + steps) / STAGES % 2;
    slot = (slot + steps) % STAGES;
  }
};
