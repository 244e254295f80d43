// The accumulators of reductions, also called states. `take` adds one element, and `merge` adds all
// that another accumulator has taken. a.merge(b) and b.merge(a) give the same value, so threads
// that exchange their accumulators end with the same result. ops/codegen/combiners.py names these
// structs.
#pragma once
#include "common/functions.cuh"

template <class T> struct Sum {
  T value = 0;
  DEVICE void take(T x) { value = op::add(value, x); }
  DEVICE void merge(const Sum& other) { take(other.value); }
  DEVICE T result() const { return value; }
};

// A sum that starts from -0. The compiler can drop an addition to -0, but not one to +0, which
// saves an instruction in a short sum such as x * x + y * y. The result is the same as long as
// there is at least one element and none is -0, as is true of squares.
template <class T> struct SumOfSquares : Sum<T> {
  DEVICE SumOfSquares() { this->value = -T(0); }
};

template <class T> struct Dot : Sum<T> {
  DEVICE void take(T a, T b) {
    if constexpr (is_real<T>) this->value = fma(a, b, this->value);
    else if constexpr (is_complex<T>)
      this->value = {fma(a.re, b.re, fma(-a.im, b.im, this->value.re)),
                     fma(a.re, b.im, fma(a.im, b.re, this->value.im))};
    else Sum<T>::take(op::multiply(a, b));
  }
};

template <class T> struct Prod {
  T value = 1;
  DEVICE void take(T x) { value = op::multiply(value, x); }
  DEVICE void merge(const Prod& other) { take(other.value); }
  DEVICE T result() const { return value; }
};

// The starting value of a maximum or a minimum: an infinity, or the end of an integer type's range.
template <class T, bool GREATEST> DEVICE T worst() {
  if constexpr (is_real<T>) return T(__uint_as_float(GREATEST ? 0xff800000 : 0x7f800000));
  else if constexpr (is_complex<T>)
    return {worst<typename T::Part, GREATEST>(), worst<typename T::Part, GREATEST>()};
  else if constexpr (!is_signed<T>) return GREATEST ? T(0) : ~T(0);
  else return T((1ull << (8 * sizeof(T) - 1)) - !GREATEST);
}

template <class T, bool GREATEST> struct Extreme {
  T value = worst<T, GREATEST>();
  DEVICE void take(T x) { value = GREATEST ? op::maximum(value, x) : op::minimum(value, x); }
  DEVICE void merge(const Extreme& other) { take(other.value); }
  DEVICE T result() const { return value; }
};

// For argmax and argmin. As in NumPy, a NaN beats every number, and a tie goes to the lowest
// position.
template <class T, class Place, bool GREATEST> struct PlaceOfExtreme {
  T value = worst<T, GREATEST>();
  Place place = worst<Place, false>();

  DEVICE void take(T x, Place at) {
    const bool is_nan = x != x, was_nan = value != value;
    const bool is_better = (GREATEST ? x > value : x < value) | (is_nan & !was_nan);
    const bool wins = is_better | (((x == value) | (is_nan & was_nan)) & (at < place));
    value = wins ? x : value;
    place = wins ? at : place;
  }
  DEVICE void merge(const PlaceOfExtreme& other) { take(other.value, other.place); }
  DEVICE Place result() const { return place; }
};

template <class T> using Max = Extreme<T, true>;
template <class T> using Min = Extreme<T, false>;
template <class T, class Place> using ArgMax = PlaceOfExtreme<T, Place, true>;
template <class T, class Place> using ArgMin = PlaceOfExtreme<T, Place, false>;

// The accumulators below leave out NaN. They serve ops/reduce/skipping_nan.py.

template <class T> struct NanSum : Sum<T> {
  DEVICE void take(T x) { Sum<T>::take(x == x ? x : T(0)); }
};

template <class T, class Count> struct NanMean {
  NanSum<T> total;
  Count count = 0;
  DEVICE void take(T x) { total.take(x), count += x == x; }
  DEVICE void merge(const NanMean& other) { total.merge(other.total), count += other.count; }
  DEVICE T result() const { return total.result() / T(count); }
};

// The value is NaN until a number comes, since fmax and fmin prefer a number.
template <class T, bool GREATEST> struct NanExtreme {
  T value = T(__uint_as_float(0x7fc00000));
  DEVICE void take(T x) { value = GREATEST ? fmax(value, x) : fmin(value, x); }
  DEVICE void merge(const NanExtreme& other) { take(other.value); }
  DEVICE T result() const { return value; }
};

// As in NumPy, a NaN ties with the worst infinity.
template <class T, class Place, bool GREATEST> struct PlaceOfNanExtreme {
  NanExtreme<T, GREATEST> best;
  Place place = worst<Place, false>();

  DEVICE void take(T x, Place at) {
    const auto filled = [](T y) { return y == y ? y : worst<T, GREATEST>(); };
    const T taken = filled(x), held = filled(best.value);
    const bool wins = (GREATEST ? taken > held : taken < held) | ((taken == held) & (at < place));
    place = wins ? at : place;
    best.take(x);
  }
  DEVICE void merge(const PlaceOfNanExtreme& other) { take(other.best.value, other.place); }
  DEVICE bool has_number() const { return best.value == best.value; }
  DEVICE Place result() const { return place; }
};
