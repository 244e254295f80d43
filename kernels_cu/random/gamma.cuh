// Samplers of the gamma and beta distributions. ops/random/gamma.py has the same in NumPy.
//
// `Real` is the result's type, in which the logarithms and the like are computed. Parameters and
// the final products are always float64, so that extreme shapes neither overflow nor lose digits.
#pragma once
#include "random/stream.cuh"

constexpr f64 LARGEST_F64 = 0x1.fffffffffffffp1023;

// Marsaglia and Tsang (2000): with d = shape - 1/3, a normal x and t = x / sqrt(9 d), the proposal
// is d (1 + t)^3. That needs a shape of 1 or more. A smaller one is raised by 1 here, and the
// caller then multiplies the value by exp(-E / shape), for an exponential E.
template <class Real> struct CubedNormal {
  f64 d;
  Real spread;

  DEVICE void prepare(f64 shape) {
    d = (shape < 1 ? shape + 1 : shape) - 1.0 / 3;
    spread = rsqrt(Real(9 * d));
  }

  // The logarithm of the chance to accept is 3 d (log(1 + t) - t + t^2 / 2 - t^3 / 3). At a large
  // shape t is small and those terms cancel, so the rest of the logarithm's series is summed
  // instead. In this form float32 is enough at any shape.
  static DEVICE f32 log_acceptance(f32 x, f32 t, f32 one_plus_t) {
    f32 series = 0;
    UNROLL for (int power = 13; power >= 4; --power)
      series = fma(series, t, (power % 2 ? 1.f : -1.f) / power);
    const f32 direct = log(one_plus_t) - t * (1 - t * (0.5f - t * (1.f / 3)));
    return x * x * (1.f / 3) * (fabs(t) < 0.25f ? series * t * t : direct / (t * t));
  }

  DEVICE bool attempt(const RandomBits& bits, f64& value) const {
    const Real radius = sqrt(-2 * log(open_unit<Real>(bits.pair(0))));
    const Real x = radius * cospi(Real(bits.word[2]) * Real(0x1p-31)), t = x * spread;
    const f64 root = 1 + f64(t);
    value = d * (root * root * root);
    return root > 0 && log(open_unit<f32>(bits.word[3])) <= log_acceptance(x, t, root);
  }
};

// E = -log(1 - u). Dividing by a small shape magnifies its error, so whichever of u and 1 - u is
// the smaller is made from the word, which keeps all of its digits.
template <class Real> DEVICE f64 exponential(u64 word) {
  return word >> 63 ? -log(open_unit<Real>(~word)) : -log1p(-open_unit<Real>(word));
}

template <class Real> struct Gamma {
  CubedNormal<Real> proposal;
  f64 shape, scale;

  static DEVICE bool is_valid(f64 shape, f64 scale) {
    return shape >= 0 && shape <= LARGEST_F64 && scale >= 0;
  }

  DEVICE void prepare(f64 given_shape, f64 given_scale) {
    shape = given_shape;
    scale = given_scale;
    proposal.prepare(shape);
  }

  DEVICE bool attempt(const Stream& stream, f64& value) const {
    const bool is_accepted = proposal.attempt(stream.block(0), value);
    if (shape < 1) value *= exp(Real(-exponential<Real>(stream.block(1).pair(0)) / fabs(shape)));
    value *= scale;
    return is_accepted;
  }
};

// X / (X + Y), for gamma values X and Y of the shapes a and b.
template <class Real> struct Beta {
  CubedNormal<Real> first, second;
  f64 least, first_weight, second_weight;

  static DEVICE bool is_valid(f64 a, f64 b) {
    return a > 0 && a <= LARGEST_F64 && b > 0 && b <= LARGEST_F64;
  }

  DEVICE void prepare(f64 a, f64 b) {
    first.prepare(a);
    second.prepare(b);
    least = lesser(a, b);
    first_weight = a < 1 ? least / a : 0;
    second_weight = b < 1 ? least / b : 0;
  }

  DEVICE bool attempt(const Stream& stream, f64& value) const {
    f64 x, y;
    const bool has_x = first.attempt(stream.block(0), x);
    const bool has_y = second.attempt(stream.block(1), y);
    if (least < 1) {
      // Both factors exp(-E / shape) may underflow, so only their ratio is applied.
      const RandomBits bits = stream.block(2);
      const f64 excess = exponential<Real>(bits.pair(0)) * first_weight -
                         exponential<Real>(bits.pair(1)) * second_weight;
      const f64 ratio = exp(Real(-fabs(excess) / least));
      if (excess > 0) x *= ratio;
      else y *= ratio;
    }
    // The smaller share has all its digits. Halving keeps the sum finite.
    const f64 share = 0.5 * lesser(x, y) / (0.5 * x + 0.5 * y);
    value = x < y ? share : 1 - share;
    return has_x && has_y;
  }
};
