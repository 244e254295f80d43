// Fills in the last `missing` columns of real signals' spectra, from the columns that cuFFT wrote.
#include "fft/mirror.cuh"

extern "C" __global__ void KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  i64 row = i64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (row >= p.count) return;
  const i64 column = p.columns - p.missing + peel(row, p.missing);
  const i64 opposite = opposite_row(row, p.planes, p.rows);
  const auto known = p.spectra[opposite * p.columns + p.columns - column];
  p.spectra[row * p.columns + column] = {known.re, -known.im};
}
