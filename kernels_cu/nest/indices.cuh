// A nest's indices, and its values between memory and the arrays that hold them in registers.
#pragma once
#include "common/vector.cuh"

#define EACH(point, COUNT, STEP) UNROLL for (int point = 0; point < COUNT; point += STEP)

// `peel` for a divisor that comes with its reciprocal and that one's scale. Exact below 2^31.
template <class T> DEVICE T peel_by(T& index, const i64 (&divisor)[3]) {
  if constexpr (sizeof(T) == 8) {
    return peel(index, divisor[0]);
  } else {
    const T quotient = T(u64(u32(index)) * u32(divisor[1]) >> u32(divisor[2]));
    const T remainder = index - quotient * T(divisor[0]);
    index = quotient;
    return remainder;
  }
}

// A side of a box is its first index and its length.
template <class T> DEVICE bool within(T index, const i64 (&side)[2]) {
  using Unsigned = Either<sizeof(T) == 8, u64, u32>;
  return Unsigned(index - T(side[0])) < Unsigned(side[1]);
}

template <int STEP, class T, int W> DEVICE void unpack(T* first, const Vector<T, W>& vector) {
  EACH(i, W, 1) first[i * STEP] = vector[i];
}

template <int W, int STEP, class T> DEVICE Vector<T, W> pack(const T* first) {
  Vector<T, W> vector;
  EACH(i, W, 1) vector[i] = first[i * STEP];
  return vector;
}
