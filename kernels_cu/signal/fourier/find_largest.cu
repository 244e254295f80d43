// Finds the largest result and the largest mass of each pair of rows. That includes the columns
// whose windows wrap around: they are of no use, but add to the rounding errors of the others.
#include "signal/fourier/rows.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  const Share share(p.row_length);
  Word largest[2] = {};
  UNROLL for (int row = 0; row < 2; ++row)
    UNROLL for (int item = 0; item < ITEMS; ++item) {
      const Number x = load_vector<2>(address_in(p, share.pair, row, share.column(item)));
      largest[row] = max(largest[row], max(bits_of_magnitude(x[0]), bits_of_magnitude(x[1])));
    }
  u64* summary = p.summaries + share.pair * SUMMARY_WORDS;
  raise_to_greatest(summary + LARGEST_RESULT, largest[0]);
  raise_to_greatest(summary + LARGEST_MASS, largest[1]);
}
