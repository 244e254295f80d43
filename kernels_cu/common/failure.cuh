// The first bad index of a submission. The host raises it at the wait.
#pragma once
#include "common/types.cuh"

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
