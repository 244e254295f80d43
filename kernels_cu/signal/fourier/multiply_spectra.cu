// Multiplies the spectra of the signal's rows, in place, by the conjugates of those of the taps.
#include "signal/fourier/rows.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  const Share share(p.row_length);
  NO_UNROLL for (int row = 0; row < 2; ++row) {
    Number signal[ITEMS], taps[ITEMS];
    UNROLL for (int item = 0; item < ITEMS; ++item) {
      signal[item] = load_vector<2>(address_in(p, share.pair, row, share.column(item)));
      taps[item] = load_vector<2>(address_in(p, p.signal_pairs, row, share.column(item)));
    }
    UNROLL for (int item = 0; item < ITEMS; ++item) {
      const Number x = signal[item], v = taps[item];
      const Number product = {{fma(x[0], v[0], x[1] * v[1]), fma(x[1], v[0], -x[0] * v[1])}};
      store_vector(address_in(p, share.pair, row, share.column(item)), product);
    }
  }
}
