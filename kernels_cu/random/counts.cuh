// Samplers of the Poisson and binomial distributions. ops/random/counts.py has the same in NumPy.
//
// A small mean is drawn by inversion, and a large one by Hormann's transformed rejection (1993):
// PTRS for Poisson, and BTRS for the binomial. All of it is in float64, which holds every count.
#pragma once
#include "random/stream.cuh"

constexpr f64 LEAST_MEAN_FOR_REJECTION = 32;
constexpr f64 LONGEST_SEARCH = 150;  // the chance of a greater count is below 1e-50

// Subtracts the probabilities of 0, 1, 2 and so on from a uniform value, until that is used up.
// P(0) is `term`, and P(k + 1) / P(k) = (growth - k * decline) / (k + 1). Both sides are kept
// multiplied by k!, which saves a division in each step. It fails if rounding leaves a rest.
DEVICE bool invert(const RandomBits& bits, f64 term, f64 growth, f64 decline, f64 most, f64& k) {
  f64 rest = open_unit<f64>(bits.pair(0));
  for (k = 0; rest > term && k < most; ++k) {
    rest = (rest - term) * (k + 1);
    term *= growth - k * decline;
  }
  return rest <= term;
}

// The logarithm of Poisson's probability of k, plus that of sqrt(2 pi mean), by Stirling's series.
// The textbook's form subtracts terms of the size k log(k), which leaves no digits at a large mean.
DEVICE f64 log_poisson(f64 k, f64 mean) {
  const f64 excess = k + 1 - mean, r = 1 / (k + 1);
  const f64 correction = r * (1.0 / 12 - r * r * (1.0 / 360 - r * r * (1.0 / 1260)));
  return excess - (k + 0.5) * log1p(excess / mean) - correction;
}

// The hat function of transformed rejection. `a` and `b` are named as in the papers.
struct Hat {
  f64 a, b, squeeze, height, mean, shift;

  // `log_density(k)` is on the scale on which the hat has been multiplied by `height`.
  template <class LogDensity>
  DEVICE bool attempt(const RandomBits& bits, f64 most, LogDensity log_density, f64& k) const {
    const f64 u = open_unit<f64>(bits.pair(0)) - 0.5, v = open_unit<f64>(bits.pair(1));
    const f64 margin = 0.5 - fabs(u), inverse = 1 / margin;
    // The whole part of a large mean is added last, or it would round the fraction away.
    const f64 whole = floor(mean);
    k = whole + floor((2 * a * inverse + b) * u + (mean - whole + shift));
    if (k < 0 || k > most) return false;
    if (margin >= 0.07 && v <= squeeze) return true;
    return log(v * height / (a * inverse * inverse + b)) <= log_density(k);
  }
};

struct Poisson {
  Hat hat;
  f64 chance_of_zero;

  static DEVICE bool is_valid(f64 mean, f64) { return mean >= 0 && mean <= 0x1p52; }

  DEVICE void prepare(f64 mean, f64) {
    hat.mean = mean;
    if (mean < LEAST_MEAN_FOR_REJECTION) {
      chance_of_zero = exp(-mean);
      return;
    }
    constexpr f64 ROOT_OF_TWO_PI = 2.5066282746310002;
    const f64 deviation = sqrt(mean), b = 0.931 + 2.53 * deviation;
    const f64 height = (1.1239 + 1.1328 / (b - 3.4)) * ROOT_OF_TWO_PI * deviation;
    hat = {-0.059 + 0.02483 * b, b, 0.9277 - 3.6224 / (b - 2), height, mean, 0.43};
  }

  DEVICE bool attempt(const Stream& stream, f64& count) const {
    const RandomBits bits = stream.block(0);
    if (hat.mean < LEAST_MEAN_FOR_REJECTION)
      return invert(bits, chance_of_zero, hat.mean, 0, LONGEST_SEARCH, count);
    return hat.attempt(bits, 0x1p53, [&](f64 k) { return log_poisson(k, hat.mean); }, count);
  }
};

// It counts the rarer of the two outcomes.
struct Binomial {
  Hat hat;
  f64 n, odds, chance_of_zero, log_at_mode;
  bool counts_failures;

  static DEVICE bool is_valid(f64 n, f64 p) {
    return n >= 0 && n < 0x1p53 && n == floor(n) && p >= 0 && p <= 1;
  }

  // Up to a constant factor, the probability is that of two Poisson counts, k and n - k.
  DEVICE f64 log_weight(f64 k) const {
    return log_poisson(k, hat.mean) + log_poisson(n - k, n - hat.mean);
  }

  DEVICE void prepare(f64 trials, f64 chance) {
    counts_failures = chance > 0.5;
    const f64 p = counts_failures ? 1 - chance : chance, mean = trials * p;
    n = trials;
    hat.mean = mean;
    if (mean < LEAST_MEAN_FOR_REJECTION) {
      odds = p / (1 - p);
      chance_of_zero = exp(n * log1p(-p));
      return;
    }
    const f64 deviation = sqrt(mean * (1 - p)), b = 1.15 + 2.53 * deviation;
    const f64 height = (2.83 + 5.1 / b) * deviation;
    hat = {-0.0873 + 0.0248 * b + 0.01 * p, b, 0.92 - 4.2 / b, height, mean, 0.5};
    log_at_mode = log_weight(floor((n + 1) * p));
  }

  DEVICE bool attempt(const Stream& stream, f64& count) const {
    const RandomBits bits = stream.block(0);
    const bool is_accepted =
        hat.mean < LEAST_MEAN_FOR_REJECTION
            ? invert(bits, chance_of_zero, n * odds, odds, lesser(n, LONGEST_SEARCH), count)
            : hat.attempt(bits, n, [&](f64 k) { return log_weight(k) - log_at_mode; }, count);
    if (counts_failures) count = n - count;
    return is_accepted;
  }
};
