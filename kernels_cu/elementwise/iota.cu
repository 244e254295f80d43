// Hands each point's position to the formula that follows.

extern "C" __global__ void KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  const i64 position = i64(blockIdx.x) * blockDim.x + threadIdx.x;
  const Point<1> at = {{position}};
  if (position < p.count) p.formula.apply<1>(at, p.formula.load<1>(at), Vector<i64, 1>{{position}});
}
