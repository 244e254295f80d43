// LAPACK's pivots are a list of exchanges: first row 0 with row pivots[0], then row 1, and so on.
// Applying them in turn would wait for memory at each. So each thread follows one row through the
// whole list instead, and then all rows can move at once.
#pragma once
#include "common/types.cuh"

// Where the row at `position` is after `count` exchanges, of which the first is for row `first`.
// With `backwards`, where it was before them.
DEVICE int follow_row(int position, const int* pivots, int first, int count, bool backwards) {
  const int step = backwards ? -1 : 1;
  int k = backwards ? count - 1 : 0;
  _Pragma("unroll 8") for (int left = count; left > 0; --left, k += step) {
    const int other = pivots[k];
    position = position == first + k ? other : position == other ? first + k : position;
  }
  return position;
}
