// A mask of bools or of floats, read as what it adds to each score.
#pragma once
#include "common/formula.cuh"

// The keys that a query may see, from `first` up to but not including `end`. If `is_plain`, the
// mask neither hides nor changes any of those, so it need not be read.
struct KeyRange {
  int first, end;
  bool is_plain;
};

template <class T> DEVICE T minus_infinity() { return -T(__uint_as_float(0x7f800000)); }

template <class Rows> DEVICE auto* row_of(const Rows& rows, i64 batch, i64 head, i64 query) {
  return rows.data + batch * rows.batch_stride + head * rows.head_stride +
         query * rows.token_stride;
}

template <class Real, class Rows, class T>
DEVICE Real mask_addend(const Rows& mask, const T* row, int key) {
  const T entry = row[Config::MASK_IS_CONTIGUOUS ? key : key * mask.key_stride];
  if constexpr (is_same<T, bool>) return entry ? 0 : minus_infinity<Real>();
  else return cast<Real>(entry);
}
