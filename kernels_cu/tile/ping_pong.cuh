// Makes warpgroups start their products in turn, so that one has the tensor cores while the others
// do the rest of their work. Left alone they can fall into step, and then idle together.
#pragma once
#include "ptx/barrier.cuh"

// Warps four apart share a tensor core, so each warp waits only for the one four before it.
// It takes 4 * GROUPS named barriers.
template <bool IS_USED, int GROUPS, int FIRST_BARRIER> struct PingPongBarrier {
  int warp;

  DEVICE explicit PingPongBarrier(int warp) : warp(warp) {
    if (warp >= 4 * (GROUPS - 1)) pass();
  }
  DEVICE void take() const {
    if constexpr (IS_USED) sync_named<2 * WARP>(FIRST_BARRIER + warp);
  }
  DEVICE void pass() const {
    const int next = GROUPS == 2 ? warp ^ 4 : (warp + 4) % (4 * GROUPS);
    if constexpr (IS_USED) arrive_named<2 * WARP>(FIRST_BARRIER + next);
  }
};
