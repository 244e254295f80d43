// Marks the indices that no later one repeats, in three launches: clear, claim, compare.

extern "C" __global__ void KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  const i64 position = i64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (position >= p.count) return;
  const i64 index = p.indices[position * p.stride], row = index < 0 ? index + p.extent : index;
  if (row < 0 || row >= p.extent) p.is_last[position] = false;  // the write reports it
  else if (p.phase == 0) atomicMin(&p.latest[row], 0ll);
  else if (p.phase == 1) atomicMax(&p.latest[row], position);
  else p.is_last[position] = p.latest[row] == position;
}
