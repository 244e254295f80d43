// Runs several independent pointwise nests in one launch. Each takes a consecutive range of the
// blocks. `emit_siblings` in ops/codegen/nest_launches.py writes the struct that picks a block's
// nest.

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  p.siblings.run(blockIdx.x);
}
