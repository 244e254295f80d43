// Tells a graph's loop whether to take another turn.
#include "ptx/dependent_launch.cuh"

extern "C" __device__ void cudaGraphSetConditional(u64 condition, u32 value);

extern "C" __global__ void set_condition(u64 condition, const volatile bool* goes_on) {
  await_previous_kernel();
  cudaGraphSetConditional(condition, *goes_on);
}
