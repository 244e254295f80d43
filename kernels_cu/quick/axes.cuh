// Turns a point's row-major number into the offset of each access (each operand, and the result) at
// that point. `axis_words` in ops/quick/kernel.py makes the extents and strides, which are
// parameters.
#pragma once
#include "common/types.cuh"

using Index = Config::Index;
using Unsigned = Either<sizeof(Index) == 8, u64, u32>;
constexpr int ACCESSES = Config::ACCESSES;

struct Offsets {
  Index of[ACCESSES];
};

DEVICE Offsets offsets_from(const i64 (&first)[ACCESSES]) {
  Offsets offsets;
  UNROLL for (int access = 0; access < ACCESSES; ++access) offsets.of[access] = first[access];
  return offsets;
}

// Returns `offsets` moved on to `point`. `axes` lists the axes from the innermost, each as its
// extent followed by the stride of every access.
template <int WORDS> DEVICE Offsets advanced(Offsets offsets, Index point, const i64 (&axes)[WORDS]) {
  constexpr int RANK = WORDS / (1 + ACCESSES);
  UNROLL for (int axis = 0; axis < RANK; ++axis) {
    const i64* words = axes + axis * (1 + ACCESSES);
    const Index extent = words[0];
    Index outer = 0;
    // The test skips the division on the last real axis, and on the axes that only pad the rank.
    if (axis + 1 < RANK && point >= extent) outer = Unsigned(point) / Unsigned(extent);
    const Index at = point - outer * extent;
    UNROLL for (int access = 0; access < ACCESSES; ++access)
      offsets.of[access] += at * Index(words[1 + access]);
    point = outer;
  }
  return offsets;
}
