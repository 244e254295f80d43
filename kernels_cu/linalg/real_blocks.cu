// Expands a complex matrix to a real one with twice the rows and twice the columns, so that a real
// product can multiply by it. The element c + di becomes a block with the rows (c, -d) and (d, c).
// `result` is contiguous, and holds each row of a block as one complex number.
#include "linalg/matrix.cuh"

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  i64 number = i64(blockIdx.x) * Config::THREADS + threadIdx.x;
  if (number >= p.size) return;
  const i64 column = peel(number, p.columns);
  Element* const block = p.result + 2 * number * p.columns + column;
  const i64 row = peel(number, p.rows);
  const Element given = matrix_of(p.source, p.source_strides, number)(row, column);
  const Element z = conjugate_if<Config::CONJUGATES>(given);
  block[0] = op::conjugate(z);
  block[p.columns] = op::swap_parts(z);
}
