// The headers and helpers that the generic kernels and their generated formulas may use.
#pragma once
#include "common/across_lanes.cuh"
#include "common/failure.cuh"
#include "common/vector.cuh"
#include "nest/combiners.cuh"
#include "ptx/dependent_launch.cuh"

// Gathers the element that `index` picks from `extent` rows. A bad index is reported, and gives
// zero.
template <class T>
DEVICE T read_row(const T* first, i64 index, i64 extent, i64 stride, Failure* failure) {
  const i64 row = checked_row(index, extent, failure);
  return row < 0 ? T{} : first[row * stride];
}

// Scatters one element. A bad index is reported, and writes nothing. Where indices may repeat,
// `is_last_write` is true only for the last of them, so that no two threads write one element.
template <class T>
DEVICE void write_row(T* first, i64 extent, i64 stride, Failure* failure, T value, i64 index,
                      bool is_last_write = true) {
  const i64 row = checked_row(index, extent, failure);
  if (row >= 0 && is_last_write) first[row * stride] = value;
}
