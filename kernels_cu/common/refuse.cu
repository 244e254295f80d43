// Reports a failure if any of the marks is set.

extern "C" __global__ void KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  const i64 number = i64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (number < p.count && p.marks[number])
    report(p.failure, p.values ? i64(p.values[number]) : 0, p.code);
}
