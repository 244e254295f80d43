// Float32 on tensor cores: each value is the sum of PIECES bfloat16 values, largest first.
#pragma once
#include "common/cast.cuh"

// Takes the next piece off two values. The subtractions are exact.
DEVICE u32 take_pieces(f32& low, f32& high) {
  const u32 pair = to_bf16_pair(low, high);
  low -= __uint_as_float(pair << 16);
  high -= __uint_as_float(pair & 0xffff0000u);
  return pair;
}

// Calls f(a, b) for each product of pieces that matters. Tensor cores truncate as they add, so the
// smallest come first, while the sum is still small.
template <int PIECES, class F> DEVICE void for_each_piece_product(F f) {
  UNROLL for (int smallness = PIECES - 1; smallness >= 0; --smallness)
    UNROLL for (int a = 0; a <= smallness; ++a) f(a, smallness - a);
}
