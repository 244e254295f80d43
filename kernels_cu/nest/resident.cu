// A persistent kernel that runs a whole while_loop in one block or one cluster. `turn` is one
// iteration: it runs the body's nests one after another, with barriers in place of launches.
// ops/loop/resident.py writes it.

extern "C" __global__ void __launch_bounds__(Config::THREADS, 1)
CLUSTER_ATTRIBUTE KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  NO_UNROLL while (*p.goes_on) p.body.turn();
}
