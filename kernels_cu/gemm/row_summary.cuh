// The statistics of float32 rows that decide whether two float16 pieces are accurate enough for
// them. docs/precision.md derives the bound. A row's unit is the first power of two above its
// magnitudes. Logarithms are counted in steps of 1 / STEPS_PER_OCTAVE, and fractions in parts of
// WHOLE.
#pragma once
#include "common/types.cuh"

constexpr int FLOAT_BIAS = 127, FRACTION_BITS = 23, NAN_EXPONENT = 255;
constexpr int SCALED_EXPONENT = 14;  // of a row's largest value once scaled; float16 ends at 15
constexpr int EXPONENT_RANGE = 64;   // within it, undoing one scale neither over- nor underflows
constexpr int STEPS_PER_OCTAVE = 8, WHOLE = 255;

// A second piece is at most 2⁻¹¹ of the first, so it can be magnified this much and still fit.
// Underflow then costs 2⁻⁵⁰ units in place of 2⁻⁴⁰, but its products need accumulators of their own.
constexpr f32 SECOND_MAGNIFICATION = 0x1p11f;

// The last three fields are z, d and μ of docs/precision.md. Larger is worse, so they are rounded
// up. They are 0 for a row of zeros, whose products are exact.
struct alignas(4) RowSummary {
  u8 exponent;  // of the largest value, with its bias
  u8 zeros;  // the fraction of the values that are zero
  u8 depth;  // log2(unit / |value|), summed over the nonzero values and divided by K
  u8 mean;  // the mean magnitude, as a fraction of the unit
};

DEVICE f32 power_of_two(int exponent) {
  return __uint_as_float((exponent + FLOAT_BIAS) << FRACTION_BITS);
}
DEVICE f32 scale_for(int exponent) { return power_of_two(FLOAT_BIAS + SCALED_EXPONENT - exponent); }
DEVICE f32 inverse_scale_for(int exponent) {
  return power_of_two(exponent - FLOAT_BIAS - SCALED_EXPONENT);
}

// Running totals over a part of a row. A float's exponent and its first three bits of fraction,
// read as one integer, are a lower bound on its logarithm in steps.
struct RowTotals {
  u32 largest, count, logarithms;
  f32 magnitudes;

  DEVICE void add(f32 value) {
    const u32 bits = __float_as_uint(value) & 0x7fffffff;
    largest = max(largest, bits), magnitudes += fabs(value);
    if (bits >> FRACTION_BITS) ++count, logarithms += bits >> (FRACTION_BITS - 3);
  }

  DEVICE RowTotals operator+(const RowTotals& other) const {
    return {max(largest, other.largest), count + other.count, logarithms + other.logarithms,
            magnitudes + other.magnitudes};
  }

  DEVICE RowSummary summary(u32 k) const {
    const int exponent = largest >> FRACTION_BITS;
    if (largest == 0) return {FLOAT_BIAS, 0, 0, 0};
    if (exponent < FLOAT_BIAS - EXPONENT_RANGE || exponent > FLOAT_BIAS + EXPONENT_RANGE)
      return {u8(largest > 0x7f800000 ? NAN_EXPONENT : FLOAT_BIAS), WHOLE, WHOLE, WHOLE};
    const u32 depths = count * (exponent + 1) * STEPS_PER_OCTAVE - logarithms;
    const u32 units = u32(magnitudes * power_of_two(FLOAT_BIAS - 1 - exponent) * WHOLE);
    return {u8(exponent), u8(ceil_div((k - count) * WHOLE, k)),
            u8(lesser<u32>(ceil_div(depths, k), WHOLE)), u8(lesser<u32>(units / k + 1, WHOLE))};
  }
};

// Whether the error from underflow in float16 stays under 2⁻²³ of |A| @ |B|, for all rows whose
// summaries are no worse than these. `overlap` is the least fraction of terms with no zero factor.
// Sparse rows never pass, so a product that only selects values stays exact.
DEVICE bool suit_float16(RowSummary a, RowSummary b, bool magnifies_second) {
  constexpr f32 LEAST_OVERLAP = WHOLE / 8.0f;
  const f32 spare_bits = (magnifies_second ? 50 : 40) - FRACTION_BITS;
  const f32 overlap = WHOLE - a.zeros - b.zeros;
  if (overlap < LEAST_OVERLAP) return false;
  const f32 depth = f32(a.depth + b.depth) * (f32(WHOLE) / STEPS_PER_OCTAVE) / overlap;
  return depth + log2(f32(a.mean + b.mean) / overlap) <= spare_bits;
}
