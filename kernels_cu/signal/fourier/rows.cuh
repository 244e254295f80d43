// What the kernels of a correlation by Fourier transforms share. ops/reduce/fourier_correlation.py
// explains the method.
//
// `rows` holds pairs of rows, each of `row_length` complex numbers. The first of a pair has values,
// and the second their magnitudes. The last pair is that of the taps.
#pragma once
#include "common/across_lanes.cuh"
#include "common/vector.cuh"

using Real = Config::Real;
using Number = Vector<Real, 2>;  // a real part and an imaginary one
using Word = Either<sizeof(Real) == 8, u64, u32>;
constexpr int THREADS = Config::THREADS, ITEMS = Config::ITEMS;
constexpr int SIGNIFICAND_BITS = sizeof(Real) == 8 ? 53 : 24;

// The words that summarise a pair of rows. They start as zero, and integer atomics update them.
enum {
  LARGEST,          // the bits of the largest magnitude in the operand
  QUANTUM,          // the inverted bits of the largest power of two that divides all its values
  NONZEROS,         // how many of its values are not zero
  LARGEST_RESULT,   // the bits of the largest magnitude of a result
  LARGEST_MASS,     // and those of the largest mass
  SUMMARY_WORDS
};

// These order as the magnitudes do, with NaN after infinity.
DEVICE Word bits_of_magnitude(Real x) {
  Word bits;
  memcpy(&bits, &x, sizeof(x));
  return bits & ~Word(0) >> 1;
}

DEVICE Real from_bits(Word bits) {
  Real x;
  memcpy(&x, &bits, sizeof(x));
  return x;
}

// Raises a word of a summary to the greatest of the block's values. All its threads call this.
DEVICE void raise_to_greatest(u64* word, Word value) {
  value = across_lanes(value, THREADS, [](Word a, Word b) { return max(a, b); });
  if (threadIdx.x == 0) atomicMax(word, u64(value));
}

// A thread's share of a pair of rows: ITEMS columns, which are THREADS apart.
struct Share {
  i64 pair = blockIdx.x, first_column;

  DEVICE Share(i64 row_length) {
    first_column = peel(pair, row_length / (THREADS * ITEMS)) * (THREADS * ITEMS) + threadIdx.x;
  }
  DEVICE i64 column(int item) const { return first_column + item * THREADS; }
};

// The address of a number in the pair's row of values (0) or of magnitudes (1).
DEVICE auto* address_in(const Parameters& p, i64 pair, int row, i64 column) {
  return p.rows + 2 * ((2 * pair + row) * p.row_length + column);
}
