// Stages of shared memory that a producer fills and consumers empty, in turn.
#pragma once
#include "ptx/barrier.cuh"
#include "ptx/shared_memory.cuh"

// The start of dynamic shared memory, aligned to the 1024 bytes in which the swizzle repeats. The
// shuffle makes the compiler keep the address in a register, and not recompute it at every step.
DEVICE u32 first_tile_address() {
  return __shfl_sync(ALL_LANES, (shared_address(dynamic_shared()) + 1023) & ~1023u, 0);
}

// A thread's position in a ring: the stage, and the phase parity to wait for at its mbarriers.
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
