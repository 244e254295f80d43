// Makes the two warpgroups start their products alternately, so that one has the tensor cores while
// the other splits and adds. Left alone they can fall into step, and then idle together.
#pragma once
#include "ptx/barrier.cuh"

// Warps w and w + 4 share a tensor core, so each such pair has a ping-pong barrier of its own.
template <bool IS_USED> struct PingPongBarrier {
  static constexpr int FIRST_BARRIER = 5;  // those below serve `exchange_accumulators`
  int warp;

  DEVICE explicit PingPongBarrier(int warp) : warp(warp) {
    if (warp >= 4) pass();
  }
  DEVICE void take() const {
    if constexpr (IS_USED) sync_named<2 * WARP>(FIRST_BARRIER + warp);
  }
  DEVICE void pass() const {
    if constexpr (IS_USED) arrive_named<2 * WARP>(FIRST_BARRIER + (warp ^ 4));
  }
};
