// What softmax and the norms do to one row, whoever holds it.
#pragma once
#include "common/across_lanes.cuh"
#include "common/vector.cuh"

enum { SOFTMAX, LAYER_NORM, RMS_NORM };

template <class Element, class RowParameters> struct RowFunction {
  using Real = Wide<Element>;
  const RowParameters& given;

  // An element becomes (x - pivot - mean) * scale, or exp(x - pivot) * scale in a softmax.
  struct Statistics { Real pivot, mean, scale; };
  template <int W> struct Coefficients { Vector<Element, W> weight, bias; };

  // `each(f)` calls f on each element that this thread holds. `across_row(value, combine)` combines
  // one value from each thread. Layer norm works on differences from the first element, so a large
  // mean costs no accuracy.
  template <class Each, class Across>
  DEVICE Statistics measure(Each each, Across across_row, Real first_element, i64 length) const {
    const auto add = [](Real a, Real b) { return a + b; };
    Statistics s = {Config::ROW_KIND == RMS_NORM ? 0 : first_element, 0, 0};
    Real total = 0;
    if constexpr (Config::ROW_KIND == SOFTMAX) {
      each([&](Real x) { s.pivot = fmax(s.pivot, x); });
      s.pivot = across_row(s.pivot, [](Real a, Real b) { return fmax(a, b); });
      each([&](Real x) { total += exp(x - s.pivot); });
      s.scale = 1 / across_row(total, add);
    } else {
      const Real share = 1 / Real(length);
      if constexpr (Config::ROW_KIND == LAYER_NORM) {
        each([&](Real x) { s.mean += x - s.pivot; });
        s.mean = across_row(s.mean, add) * share;
      }
      each([&](Real x) { total = fma(centred(x, s), centred(x, s), total); });
      s.scale = rsqrt(across_row(total, add) * share + given.eps.value);
    }
    return s;
  }

  template <int W> DEVICE Coefficients<W> coefficients(i64 column) const {
    Coefficients<W> result = {};
    if constexpr (Config::HAS_WEIGHT) result.weight = load_vector<W>(given.weight + column);
    if constexpr (Config::HAS_BIAS) result.bias = load_vector<W>(given.bias + column);
    return result;
  }

  template <int W>
  DEVICE Vector<Element, W> transform(Vector<Element, W> x, const Statistics& s,
                                      const Coefficients<W>& c) const {
    UNROLL for (int i = 0; i < W; ++i) {
      Real y = widen(x[i]);
      y = (Config::ROW_KIND == SOFTMAX ? exp(y - s.pivot) : centred(y, s)) * s.scale;
      if constexpr (Config::HAS_WEIGHT) y *= widen(c.weight[i]);
      if constexpr (Config::HAS_BIAS) y += widen(c.bias[i]);
      x[i] = cast<Element>(y);
    }
    return x;
  }

  DEVICE static Real centred(Real x, const Statistics& s) {
    return Config::ROW_KIND == LAYER_NORM ? x - s.pivot - s.mean : x;
  }
};
