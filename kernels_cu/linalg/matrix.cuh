// What the factorisation kernels share: matrices in global memory, and tickets.
#pragma once
#include "common/vector.cuh"
#include "linalg/element.cuh"

// Rows in shared memory are read 16 bytes at a time.
constexpr int VECTOR = 16 / sizeof(Element);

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

// Numbers the blocks of a launch in the order in which they start. A block that waits only for
// lower numbers cannot deadlock, since those blocks are already running. `counter` starts as zero.
DEVICE i64 take_ticket(u64* counter) {
  __shared__ u64 ticket;
  if (threadIdx.x == 0) ticket = atomicAdd(counter, 1ull);
  __syncthreads();
  return ticket;
}
