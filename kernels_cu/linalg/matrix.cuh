// What the factorisation kernels share: matrices in global memory, division, and tickets.
#pragma once
#include "common/vector.cuh"

using Real = Config::Real;

// Rows in shared memory are read 16 bytes at a time.
constexpr int VECTOR = 16 / sizeof(Real);

// One matrix of a batch. Its strides count elements, and may be zero or negative.
template <class T> struct Matrix {
  T* data;
  i64 row_stride, column_stride;

  DEVICE T& operator()(i64 row, i64 column) const {
    return data[row * row_stride + column * column_stride];
  }
  // The part that starts at this element.
  DEVICE Matrix from(i64 row, i64 column) const {
    return {&(*this)(row, column), row_stride, column_stride};
  }
  DEVICE bool is_column_major() const {
    return max(row_stride, -row_stride) < max(column_stride, -column_stride);
  }
};

template <class T> DEVICE Matrix<T> matrix_of(T* batch, const i64 (&strides)[3], i64 number) {
  return {batch + number * strides[0], strides[1], strides[2]};
}

// Divides many values by one, with no branch and in a fraction of a division's time.
//
// A product with the reciprocal can be off by a unit in the last place, so that even 49 / 49 is not
// 1. One step of Newton's method corrects that.
struct Divisor {
  Real scale, value, reciprocal;

  // The reciprocal of a very small divisor would overflow, so both operands are scaled up.
  DEVICE static Divisor of(Real value) {
    constexpr Real SMALL = sizeof(Real) == 4 ? 0x1p-120 : 0x1p-1000;
    const Real scale = fabs(value) < SMALL ? Real(0x1p64) : Real(1);
    return {scale, value * scale, 1 / (value * scale)};
  }
  DEVICE Real divide(Real dividend) const {
    const Real scaled = dividend * scale, rough = scaled * reciprocal;
    const Real refined = fma(fma(-rough, value, scaled), reciprocal, rough);
    return refined == refined ? refined : rough;  // the correction of an infinity is NaN
  }
};

// Numbers the blocks of a launch in the order in which they start. A block that waits only for
// lower numbers cannot deadlock, since those blocks are already running. `counter` starts as zero.
DEVICE i64 take_ticket(u64* counter) {
  __shared__ u64 ticket;
  if (threadIdx.x == 0) ticket = atomicAdd(counter, 1ull);
  __syncthreads();
  return ticket;
}
