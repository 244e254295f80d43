// The first bad index or matrix that a launch finds. The host raises it at the wait.
#pragma once
#include "common/types.cuh"

// In place of an extent, with the matrix's number in its batch. engine/errors.py has them too.
constexpr i64 SINGULAR = -1, INDEFINITE = -2;

struct Failure {
  u64 happened;
  i64 index, extent;
};

DEVICE void report(Failure* failure, i64 index, i64 extent) {
  if (atomicExch(&failure->happened, 1ull) == 0) {
    failure->index = index;
    failure->extent = extent;
  }
}

// The row that an index picks from `extent` rows, or -1 once it has been reported.
DEVICE i64 checked_row(i64 index, i64 extent, Failure* failure) {
  if (index >= -extent && index < extent) return index < 0 ? index + extent : index;
  report(failure, index, extent);
  return -1;
}
