// The result of a reduction over some of its elements.
#pragma once
#include "common/across_lanes.cuh"

enum { SUM, MEAN, MAX, MIN, ARGMAX, ARGMIN };
using Total = Config::Total;
constexpr bool ADDS = Config::KIND <= MEAN, FINDS_INDEX = Config::KIND >= ARGMAX;
constexpr bool WANTS_GREATEST = Config::KIND == MAX || Config::KIND == ARGMAX;

struct Plain { Total value; };
struct Indexed { Total value; i64 index; };
using Partial = Either<FINDS_INDEX, Indexed, Plain>;

template <class P = Partial> DEVICE P partial_of(Total value, i64 index) {
  if constexpr (FINDS_INDEX) return P{value, index};
  else return P{value};
}

// What no element changes. Its index loses every tie.
DEVICE Partial no_elements() {
  Total worst = 0;
  if constexpr (!ADDS) {
    if constexpr (is_real<Total>)
      worst = Total(__uint_as_float(0x7f800000)) * (WANTS_GREATEST ? -1 : 1);
    else worst = Total((1ull << (8 * sizeof(Total) - 1)) - !WANTS_GREATEST);
  }
  return partial_of(worst, i64(~0ull >> 1));
}

DEVICE Plain combine(Plain a, Plain b) {
  if constexpr (ADDS) return {op::add(a.value, b.value)};
  else return {WANTS_GREATEST ? op::maximum(a.value, b.value) : op::minimum(a.value, b.value)};
}

// As in NumPy, a NaN beats every number, and the first of equals wins.
DEVICE Indexed combine(Indexed a, Indexed b) {
  const bool a_is_nan = a.value != a.value, b_is_nan = b.value != b.value;
  if (a.value == b.value || (a_is_nan && b_is_nan)) return a.index < b.index ? a : b;
  return a_is_nan || (WANTS_GREATEST ? a.value > b.value : a.value < b.value) ? a : b;
}

DEVICE Partial combine_lanes(Partial partial, int lanes) {
  return across_lanes(partial, lanes, [](Partial a, Partial b) { return combine(a, b); });
}

template <class P> DEVICE Config::Result result_of(P partial, i64 count) {
  if constexpr (FINDS_INDEX) return cast<Config::Result>(partial.index);
  else if constexpr (Config::KIND == MEAN) return cast<Config::Result>(f64(partial.value) / count);
  else return cast<Config::Result>(partial.value);
}
