// Sets words to zero.

extern "C" __global__ void KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  const i64 number = i64(blockIdx.x) * Config::THREADS + threadIdx.x;
  if (number < p.count) p.words[number] = 0;
}
