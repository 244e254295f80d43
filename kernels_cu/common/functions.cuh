// The element-wise functions that C++ lacks, or defines otherwise than NumPy.
#pragma once
#include "common/cast.cuh"
#include "ptx/approximate.cuh"

namespace op {

// Signed overflow is undefined in C++, and wraps in NumPy.
template <class T>
using Wrapping = Either<is_real<T> || is_complex<T>, T, Either<sizeof(T) == 8, u64, u32>>;

template <class T> DEVICE T add(T a, T b) { return T(Wrapping<T>(a) + Wrapping<T>(b)); }
template <class T> DEVICE T subtract(T a, T b) { return T(Wrapping<T>(a) - Wrapping<T>(b)); }
template <class T> DEVICE T multiply(T a, T b) { return T(Wrapping<T>(a) * Wrapping<T>(b)); }
template <class T> DEVICE T negative(T x) { return T(-Wrapping<T>(x)); }

template <class T> DEVICE bool is_negative(T x) {
  if constexpr (is_real<T> || is_signed<T>) return x < 0;
  else return false;
}

template <class T> DEVICE T magnitude(T x) {
  if constexpr (is_real<T>) return fabs(x);
  else return is_negative(x) ? negative(x) : x;
}

template <class T> DEVICE T conjugate(T x) { return x; }
template <class T> DEVICE T sign(T x) { return x != x ? x : T(int(x > 0) - int(is_negative(x))); }
template <class T> DEVICE T maximum(T a, T b) { return a > b || a != a ? a : b; }
template <class T> DEVICE T minimum(T a, T b) { return a < b || a != a ? a : b; }
template <class T> DEVICE T maximum_of_numbers(T a, T b) { return a >= b || b != b ? a : b; }
template <class T> DEVICE T minimum_of_numbers(T a, T b) { return a <= b || b != b ? a : b; }
template <class T> DEVICE T heaviside(T x, T at_zero) { return x != x ? x : x == 0 ? at_zero : T(x > 0); }
template <class T> DEVICE T to_radians(T x) { return x * T(0.017453292519943295); }
template <class T> DEVICE T to_degrees(T x) { return x * T(57.29577951308232); }
template <class T> DEVICE T relu(T x) { return maximum(x, T(0)); }

#define ROUNDING(name, function)                           \
  template <class T> DEVICE T name(T x) {                  \
    if constexpr (is_real<T>) return function(x);          \
    else return x;                                         \
  }
ROUNDING(round_up, ceil)
ROUNDING(round_down, floor)
ROUNDING(round_to_zero, trunc)
ROUNDING(round_to_even, rint)

template <class T> struct Division { T quotient, remainder; };

// The quotient is rounded down, so the remainder has the divisor's sign. Integers by 0 give 0.
template <class T> DEVICE Division<T> divmod(T a, T b) {
  if constexpr (is_real<T>) {
    T rest = fmod(a, b);
    if (b == 0) return {a / b, rest};
    T quotient = (a - rest) / b;
    if (rest == 0) {
      rest = copysign(T(0), b);
    } else if ((rest < 0) != (b < 0)) {
      rest += b;
      quotient -= 1;
    }
    // The quotient is within rounding of a whole number.
    const T below = floor(quotient), whole = quotient - below > T(0.5) ? below + 1 : below;
    return {quotient == 0 ? copysign(T(0), a / b) : whole, rest};
  } else {
    if (b == 0) return {0, 0};
    if (is_negative(b) && b == T(-1)) return {negative(a), 0};
    const T quotient = a / b, rest = a % b;
    const bool went_up = rest != 0 && is_negative(rest) != is_negative(b);
    return {T(quotient - went_up), T(went_up ? rest + b : rest)};
  }
}

// The remainder with the dividend's sign. The least integer % -1 would overflow.
template <class T> DEVICE T truncated_remainder(T a, T b) {
  if constexpr (is_real<T>) return fmod(a, b);
  else return b == 0 || (is_negative(b) && b == T(-1)) ? T(0) : T(a % b);
}

// a / b, for a `b` that is the same at every point, so that its reciprocal is found only once. One
// step of Newton's method then rounds correctly, unless a part of it overflows or underflows. In
// that case the result is NaN or tiny, and `is_exact` is cleared. Unlike `/`, it has no branch.
DEVICE f32 try_to_divide(f32 a, f32 b, bool& is_exact) {
  const f32 reciprocal = 1 / b, estimate = a * reciprocal;
  const f32 quotient = fma(fma(-estimate, b, a), reciprocal, estimate);
  // No quotient passes if `b` is far from 1. Like the reciprocal, this bound is found only once.
  const bool is_moderate = fabs(b) > 0x1p-30f && fabs(b) < 0x1p30f;
  const f32 least = is_moderate ? 0x1p-60f : __uint_as_float(0x7f800000);
  is_exact &= fabs(quotient) > least;
  return quotient;
}

template <class T> DEVICE T power(T base, T exponent) {
  if constexpr (is_real<T>) {
    return pow(base, exponent);
  } else {
    if (is_negative(exponent)) {
      if (magnitude(base) != 1) return 0;
      exponent &= 1;
    }
    T result = 1;
    for (; exponent; exponent >>= 1, base = multiply(base, base))
      if (exponent & 1) result = multiply(result, base);
    return result;
  }
}

// Powers without `pow`. Like it, they take -0 as 0 and -Inf as Inf if the exponent is a fraction.
template <class T> DEVICE T as_base(T x) { return x == 0 || isinf(x) ? fabs(x) : x; }
template <class T> DEVICE T cube(T x) { return x * x * x; }
template <class T> DEVICE T inverse_square(T x) { return multiply(1 / x, 1 / x); }
template <class T> DEVICE T root_cubed(T x) { return as_base(x) * sqrt(as_base(x)); }
template <class T> DEVICE T inverse_root(T x) { return rsqrt(as_base(x)); }
template <class T> DEVICE T inverse_root_cubed(T x) { return inverse_root(x) / as_base(x); }

// The library's result may round up, to Inf beside the largest float.
template <class T> DEVICE T hypotenuse(T a, T b) {
  const T x = fabs(a), y = fabs(b), negligible = T(0x1p-27);
  return y < x * negligible ? x : x < y * negligible ? y : hypot(a, b);
}

template <class T> DEVICE T log_add_exp(T a, T b) {
  if (a == b) return a + T(0.6931471805599453);  // equal infinities have no difference
  return maximum(a, b) + log1p(exp(-fabs(a - b)));
}

template <class T> DEVICE T next_after(T from, T toward) {
  if constexpr (is_half<T>) {
    const f32 x = widen(from), y = widen(toward);
    if (x != x || y != y) return cast<T>(x + y);
    if (x == y) return toward;
    if (x == 0) return {u16((toward.bits & 0x8000) | 1)};
    return {u16(from.bits + ((y > x) == (x > 0) ? 1 : -1))};
  } else {
    return nextafter(from, toward);
  }
}

// An exact quotient has a rare path, whose branch keeps a thread's elements from overlapping.
DEVICE f32 sigmoid(f32 x) { return hardware_reciprocal(1 + exp(-x)); }
DEVICE f64 sigmoid(f64 x) { return 1 / (1 + exp(-x)); }

// 0.5 (1 + tanh u) is the sigmoid of 2u, which does not cancel for negative u.
template <class T> DEVICE T gelu(T x) {
  return x * sigmoid(x * (T(1.5957691216057308) + T(0.07135481627260025) * x * x));
}

template <class T> DEVICE T exact_gelu(T x) {
  if constexpr (is_half<T>) {
    // A fit of the normal distribution's tail as a power of two, within 5e-5 of its value.
    constexpr f32 FIT[] = {8.55719939e-11f, -7.58162777e-9f, 2.99547423e-7f, -6.98771737e-6f,
                           1.07609078e-4f,  -1.16229476e-3f, 9.17792972e-3f, -5.50300814e-2f,
                           -0.457619518f,   -1.15150487f,    -0.999982893f};
    const f32 wide = widen(x), distance = fmin(fabs(wide), 14.0f);
    f32 exponent = FIT[0];
    UNROLL for (int i = 1; i < 11; ++i) exponent = fma(exponent, distance, FIT[i]);
    const f32 tail = hardware_exp2(exponent);
    return cast<T>(wide * (wide < 0 ? tail : 1 - tail));
  } else {
    return x * T(0.5) * erfc(x * T(-0.7071067811865476));
  }
}

template <class T> DEVICE T invert(T x) {
  if constexpr (is_same<T, bool>) return !x;
  else return T(~x);
}

template <class T> DEVICE T shift_left(T x, T count) {
  return u64(count) < 8 * sizeof(T) ? T(Wrapping<T>(x) << count) : T(0);
}

template <class T> DEVICE T shift_right(T x, T count) {
  return u64(count) < 8 * sizeof(T) ? T(x >> count) : T(-int(is_negative(x)));
}

// The output of SplitMix64 at `position`. Its last shift is left out, since that changes only the
// low bits, and a comparison with a threshold hardly rests on those.
DEVICE u64 split_mix(u64 seed, u64 position) {
  u64 state = seed + position * 0x9E3779B97F4A7C15ull;
  state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9ull;
  return (state ^ (state >> 27)) * 0x94D049BB133111EBull;
}

}  // namespace op
