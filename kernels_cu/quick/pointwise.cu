// Evaluates an expression tree at each point of any shape. A block takes THREADS * ITEMS
// consecutive points. ops/quick/formula.py writes the formula, and ops/quick/pointwise.py makes the
// call.
#include "quick/axes.cuh"

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  constexpr int THREADS = Config::THREADS, ITEMS = Config::ITEMS;
  const Index first = Index(blockIdx.x) * (THREADS * ITEMS) + threadIdx.x, count = p.sizes.count;
  Offsets offsets[ITEMS];
  Formula::Inputs inputs[ITEMS];
  // All loads come first, so that they are in flight together.
  UNROLL for (int item = 0; item < ITEMS; ++item) {
    offsets[item] = offsets_from(p.sizes.first);
    if (first + item * THREADS < count) {
      offsets[item] = advanced(offsets[item], first + item * THREADS, p.sizes.axes);
      inputs[item] = p.formula.load(offsets[item].of);
    }
  }
  UNROLL for (int item = 0; item < ITEMS; ++item)
    if (first + item * THREADS < count)
      p.formula.apply(inputs[item], offsets[item].of, p.sizes.constants);
}
