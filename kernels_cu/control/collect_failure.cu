// Moves the reports of a submission to the host's memory, and clears them for the next one. The
// host gives each launch that may fail one of SITE_COUNT reports, to learn which results are lost.
// It gets the first of them, with a bit for each site that has failed in place of `happened`.
#include "common/failure.cuh"

constexpr int SITE_COUNT = 64;  // as in engine/ir/chain.py

// One warp runs it.
extern "C" __global__ void collect_failure(Failure* on_device, Failure* on_host) {
  u64 sites = 0;
  UNROLL for (int first = 0; first < SITE_COUNT; first += WARP) {
    u64& happened = on_device[first + threadIdx.x].happened;
    sites |= u64(__ballot_sync(ALL_LANES, happened != 0)) << first;
    happened = 0;
  }
  if (threadIdx.x == 0) {
    const Failure& first = on_device[sites ? __ffsll(sites) - 1 : 0];
    *on_host = {sites, first.index, first.extent};
  }
}
