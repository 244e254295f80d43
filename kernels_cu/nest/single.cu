// The kernel of one generated nest. ops/codegen/cuda_nest.py writes `run`.

extern "C" __global__ void __launch_bounds__(Config::THREADS, Config::BLOCKS_PER_SM)
CLUSTER_ATTRIBUTE KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  p.nest.run(blockIdx.x);
}
