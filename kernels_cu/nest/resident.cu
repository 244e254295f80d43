// A whole loop in one block or one cluster. Each nest of its body is a phase of `turn`, which
// ops/loop/resident.py writes, with barriers in place of launches.

extern "C" __global__ void __launch_bounds__(Config::THREADS, 1)
CLUSTER_ATTRIBUTE KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  NO_UNROLL while (*p.goes_on) p.body.turn();
}
