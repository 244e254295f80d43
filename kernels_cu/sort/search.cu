// Binary search in a sorted vector, a thread for each value sought.
#include "sort/keys.cuh"

extern "C" __global__ void KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  const i64 number = i64(blockIdx.x) * Config::THREADS + threadIdx.x;
  if (number >= p.count) return;
  const Key sought = key_of(p.sought[number]);
  i64 low = 0, high = p.length;
  while (low < high) {
    const i64 middle = (low + high) / 2;
    const Key key = key_of(p.sorted[middle]);
    if (Config::AFTER_EQUALS ? key <= sought : key < sought) low = middle + 1;
    else high = middle;
  }
  p.places[number] = low;
}
