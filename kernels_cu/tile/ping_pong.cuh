// Makes warpgroups start their products in turn, so that one has the tensor cores while the others
// do the rest of their work. Otherwise they can fall into lockstep, and leave the tensor cores
// idle.
#pragma once
#include "ptx/barrier.cuh"

// A warp calls `take` to wait for its turn, and `pass` once it has started its products. Warps four
// apart share a tensor core, so each waits only for its counterpart in the previous warpgroup. This
// uses 4 * GROUPS named barriers, from FIRST_BARRIER on.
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
