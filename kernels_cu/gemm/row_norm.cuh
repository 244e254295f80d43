// Layer norm or RMS norm of the one row that a product multiplies.
#pragma once
#include "common/across_lanes.cuh"
#include "common/vector.cuh"

template <class Element, class NormParameters> struct RowNorm {
  using Real = Wide<Element>;
  const NormParameters& given;

  // An element becomes (x - pivot - mean) * scale.
  struct Statistics { Real pivot, mean, scale; };
  template <int W> struct Coefficients { Packed<Element, W> weight, bias; };

  // `each(f)` calls f on each element that this thread holds. `across_row(value, combine)` combines
  // one value from each thread. Layer norm works on differences from the first element, so a large
  // mean costs no accuracy.
  template <class Each, class Across>
  DEVICE Statistics measure(Each each, Across across_row, Real first_element, i64 length) const {
    const auto add = [](Real a, Real b) { return a + b; };
    const Real share = 1 / Real(length);
    Statistics s = {Config::NORM_CENTRES ? first_element : 0, 0, 0};
    if constexpr (Config::NORM_CENTRES) {
      each([&](Real x) { s.mean += x - s.pivot; });
      s.mean = across_row(s.mean, add) * share;
    }
    Real total = 0;
    each([&](Real x) { total = fma(centred(x, s), centred(x, s), total); });
    s.scale = rsqrt(across_row(total, add) * share + given.eps.value);
    return s;
  }

  template <int W> DEVICE Coefficients<W> coefficients(i64 column) const {
    Coefficients<W> result = {};
    if constexpr (Config::HAS_WEIGHT) result.weight.load(given.weight + column);
    if constexpr (Config::HAS_BIAS) result.bias.load(given.bias + column);
    return result;
  }

  template <int W>
  DEVICE Vector<Element, W> transform(const Packed<Element, W>& x, const Statistics& s,
                                      const Coefficients<W>& c) const {
    Vector<Element, W> result;
    UNROLL for (int i = 0; i < W; ++i) {
      Real y = centred(x.wide(i), s) * s.scale;
      if constexpr (Config::HAS_WEIGHT) y *= c.weight.wide(i);
      if constexpr (Config::HAS_BIAS) y += c.bias.wide(i);
      result[i] = cast<Element>(y);
    }
    return result;
  }

  DEVICE static Real centred(Real x, const Statistics& s) {
    return Config::NORM_CENTRES ? x - s.pivot - s.mean : x;
  }
};
