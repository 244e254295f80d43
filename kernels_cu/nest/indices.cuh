// Helpers for generated nests: unrolled loops, bounds checks, and vectors to and from register
// arrays.
#pragma once
#include "common/vector.cuh"

#define EACH(point, COUNT, STEP) UNROLL for (int point = 0; point < COUNT; point += STEP)

// Whether `index` lies in the range that starts at side[0] and has the length side[1].
template <class T> DEVICE bool within(T index, const i64 (&side)[2]) {
  using Unsigned = Either<sizeof(T) == 8, u64, u32>;
  return Unsigned(index - T(side[0])) < Unsigned(side[1]);
}

// These two copy between a vector and W elements of a register array that lie STEP apart.
template <int STEP, class T, int W> DEVICE void unpack(T* first, const Vector<T, W>& vector) {
  EACH(i, W, 1) first[i * STEP] = vector[i];
}

template <int W, int STEP, class T> DEVICE Vector<T, W> pack(const T* first) {
  Vector<T, W> vector;
  EACH(i, W, 1) vector[i] = first[i * STEP];
  return vector;
}
