// Makes half spectra symmetric in the columns that are their own opposites: the first, and for an
// even length the last. cuFFT's real result is undefined otherwise. NumPy drops the imaginary part
// that the asymmetry would give, which is the same as averaging each term with the conjugate of its
// opposite. One thread takes both terms of a pair.
#include "fft/mirror.cuh"

extern "C" __global__ void KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  i64 row = i64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (row >= p.count) return;
  const i64 column = peel(row, p.edge_columns) * (p.columns - 1);
  const i64 opposite = opposite_row(row, p.planes, p.rows);
  auto* term = p.spectra + row * p.columns + column;
  if (opposite == row) {
    term->im = 0;
  } else if (opposite > row) {
    auto* partner = p.spectra + opposite * p.columns + column;
    const auto a = *term, b = *partner;
    const auto re = a.re / 2 + b.re / 2, im = a.im / 2 - b.im / 2;
    *term = {re, im};
    *partner = {re, -im};
  }
}
