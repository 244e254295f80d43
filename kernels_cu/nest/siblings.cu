// Independent pointwise nests as one kernel. Each has its own run of blocks.

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  p.siblings.run(blockIdx.x);
}
