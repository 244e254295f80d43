// Float32 on tensor cores: each value is the sum of PIECES 16-bit floats, largest first.
#pragma once
#include "common/vector.cuh"

// The smallest bfloat16 is 2^16 times the smallest float32, so a tiny value would lose its last
// pieces. Values are therefore magnified by 2^16 before they are split, and sums are shrunk again.
// A result that overflows on the way is not finite, and is recomputed in plain arithmetic.
template <int PIECES> constexpr f32 MAGNIFICATION = PIECES > 1 ? 0x1p16f : 1;

template <int PIECES, int N> DEVICE void magnify(Vector<f32, N>& values) {
  UNROLL for (f32& value : values.values) value *= MAGNIFICATION<PIECES>;
}

// Adds a sum of products of two magnified values to a total, at the cost of a plain addition.
template <int PIECES> DEVICE f32 add_shrunk(f32 total, f32 sum) {
  return fma(sum, 1 / (MAGNIFICATION<PIECES> * MAGNIFICATION<PIECES>), total);
}

// Rounds two values to a pair of 16-bit pieces, and leaves the exact remainders in their place.
template <class Piece = bf16> DEVICE u32 take_pieces(f32& low, f32& high) {
  const Packed<Piece, 2> pair = {{{pair_of<Piece>(low, high)}}};
  low -= pair.wide(0), high -= pair.wide(1);
  return pair.words[0];
}

template <class Piece, int N> DEVICE Vector<u32, N / 2> take_run_pieces(Vector<f32, N>& values) {
  Vector<u32, N / 2> pairs;
  UNROLL for (int i = 0; i < N / 2; ++i)
    pairs[i] = take_pieces<Piece>(values[2 * i], values[2 * i + 1]);
  return pairs;
}

// Calls f(a, b) with the numbers of the pieces in each product that is large enough to matter,
// which are those with a + b < PIECES. Tensor cores truncate as they add, so the smallest products
// come first, while the sum is still small.
template <int PIECES, class F> DEVICE void for_each_piece_product(F f) {
  UNROLL for (int smallness = PIECES - 1; smallness >= 0; --smallness)
    UNROLL for (int a = 0; a <= smallness; ++a) f(a, smallness - a);
}
