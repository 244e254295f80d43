// Ends a graph's loop when its replays have run out.
#include "ptx/dependent_launch.cuh"

extern "C" __device__ void cudaGraphSetConditional(u64 condition, u32 value);

extern "C" __global__ void count_down(u64 condition, u32* replays_left) {
  await_previous_kernel();
  cudaGraphSetConditional(condition, --*replays_left != 0);
}
