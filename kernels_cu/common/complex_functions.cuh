// The element-wise functions of complex numbers, as overloads of those of real ones.
//
// Branch cuts, signed zeros, infinities and NaNs follow Annex G of the C standard, as NumPy and the
// array API standard do. The inverse functions and tanh use the formulas of Kahan's "Branch Cuts for
// Complex Elementary Functions", which do not cancel. Throughout, z is x + iy.
//
// ops/codegen/kernel_source.py includes this file before all others. A template that calls
// op::add, say, sees only the overloads that were declared before it.
#pragma once
#include "common/complex.cuh"
#include "common/functions.cuh"

#define OF_COMPLEX template <class T> DEVICE Complex<T>

namespace op {

constexpr f64 LN_2 = 0.6931471805599453, LN_10 = 2.302585092994046, HALF_PI = 1.5707963267948966;
// Beside a number this large, 1 is lost in rounding.
template <class T> constexpr T FAR_FROM_ONE = T(sizeof(T) == 4 ? 0x1p24 : 0x1p53);
// Above this, exp(x) nearly overflows, though its product with a sine or a cosine may not.
template <class T> constexpr T LARGE_EXPONENT = T(sizeof(T) == 4 ? 88 : 709);

OF_COMPLEX make_complex(T re, T im) { return {re, im}; }
OF_COMPLEX scaled(Complex<T> z, T factor) { return {z.re * factor, z.im * factor}; }
OF_COMPLEX conjugate(Complex<T> z) { return {z.re, -z.im}; }
OF_COMPLEX times_i(Complex<T> z) { return {-z.im, z.re}; }
// i times the conjugate. It turns sinh into sin, tanh into tan, and their inverses likewise.
OF_COMPLEX swap_parts(Complex<T> z) { return {z.im, z.re}; }
OF_COMPLEX round_to_even(Complex<T> z) { return {rint(z.re), rint(z.im)}; }

template <class T> DEVICE T magnitude(Complex<T> z) { return hypotenuse(z.re, z.im); }
template <class T> DEVICE T larger_part(Complex<T> z) { return fmax(fabs(z.re), fabs(z.im)); }

// A factor, with an exact root, after which |z| neither overflows nor is subnormal.
template <class T> DEVICE T safe_scale(Complex<T> z) {
  const T larger = larger_part(z);
  return larger > T(0x1p100) ? T(0x1p-60) : larger < T(0x1p-100) ? T(0x1p60) : T(1);
}

// cos(angle) + i sin(angle)
OF_COMPLEX on_unit_circle(T angle) {
  Complex<T> z;
  sincos(angle, &z.im, &z.re);
  return z;
}

// log |z|. Near the unit circle it comes from x^2 + y^2 - 1, with the squares' rounding errors.
template <class T> DEVICE T log_magnitude(Complex<T> z) {
  const T scale = safe_scale(z), radius = magnitude(scaled(z, scale));
  if (scale != 1) return log(radius) - T(scale > 1 ? 60 * LN_2 : -60 * LN_2);
  if (!(radius > T(0.75) && radius < T(1.25))) return log(radius);
  const T a = larger_part(z), b = fmin(fabs(z.re), fabs(z.im)), aa = a * a, bb = b * b;
  return T(0.5) * log1p((aa - 1) + bb + (fma(a, a, -aa) + fma(b, b, -bb)));
}

// a cosh(x) + i b sinh(x), which is finite for a while after cosh(x) has overflowed.
OF_COMPLEX hyperbolic_pair(T x, T a, T b) {
  if (!(fabs(x) > LARGE_EXPONENT<T>)) return {a * cosh(x), b * sinh(x)};
  const T root = exp(fabs(x) / 2);
  return {a * root / 2 * root, b * root / 2 * copysign(root, x)};
}

OF_COMPLEX sign(Complex<T> z) {
  if (isinf(z.re) != isinf(z.im))
    return isinf(z.re) ? Complex<T>(copysign(T(1), z.re)) : Complex<T>(0, copysign(T(1), z.im));
  z = scaled(z, safe_scale(z));
  const T radius = magnitude(z);
  return radius == 0 ? Complex<T>(0) : Complex<T>(z.re / radius, z.im / radius);
}

}  // namespace op

template <class T> DEVICE bool isnan(Complex<T> z) { return z != z; }
template <class T> DEVICE bool isinf(Complex<T> z) { return isinf(z.re) || isinf(z.im); }
template <class T> DEVICE bool isfinite(Complex<T> z) { return isfinite(z.re) && isfinite(z.im); }

OF_COMPLEX sqrt(Complex<T> z) {
  const T x = z.re, y = z.im, scale = op::safe_scale(z);
  if (isinf(y) || (x == 0 && y == 0)) return {fabs(y), y};
  const T unscale = scale == 1 ? T(1) : scale > 1 ? T(0x1p-30) : T(0x1p30);
  const T larger = sqrt((fabs(x * scale) + op::magnitude(op::scaled(z, scale))) / 2) * unscale;
  const T smaller = fabs(y) / (2 * larger);
  return {x < 0 ? smaller : larger, copysign(x < 0 ? larger : smaller, y)};
}

OF_COMPLEX rsqrt(Complex<T> z) { return Complex<T>(1) / sqrt(z); }

OF_COMPLEX exp(Complex<T> z) {
  const T x = z.re, y = z.im;
  if (isinf(x) && !isfinite(y)) return x < 0 ? Complex<T>(0, copysign(T(0), y)) : Complex<T>(x, y - y);
  const bool is_large = x > op::LARGE_EXPONENT<T>;
  const T factor = exp(is_large ? x / 2 : x);
  Complex<T> result = op::scaled(op::on_unit_circle(y), factor);
  if (is_large) result = op::scaled(result, factor);
  return {result.re, y == 0 ? y : result.im};
}

OF_COMPLEX exp2(Complex<T> z) { return exp(op::scaled(z, T(op::LN_2))); }

OF_COMPLEX expm1(Complex<T> z) {
  if (!(fabs(z.re) < 1)) return exp(z) - Complex<T>(1);
  const Complex<T> turn = op::on_unit_circle(z.im);
  const T half_sine = sin(z.im / 2);  // cos(y) - 1 is -2 sin(y / 2)^2, which does not cancel
  return {expm1(z.re) * turn.re - 2 * half_sine * half_sine, exp(z.re) * turn.im};
}

OF_COMPLEX log(Complex<T> z) { return {op::log_magnitude(z), atan2(z.im, z.re)}; }
OF_COMPLEX log2(Complex<T> z) { return op::scaled(log(z), T(1 / op::LN_2)); }
OF_COMPLEX log10(Complex<T> z) { return op::scaled(log(z), T(1 / op::LN_10)); }

OF_COMPLEX log1p(Complex<T> z) {
  const T x = z.re, y = z.im;
  if (!(fabs(x) < T(0.5) && fabs(y) < T(0.5))) return log(Complex<T>(1 + x, y));
  return {T(0.5) * log1p(fma(x, 2 + x, y * y)), atan2(y, 1 + x)};
}

OF_COMPLEX cosh(Complex<T> z) {
  const T x = z.re, y = z.im;
  if (y == 0) return {cosh(x), y * copysign(T(1), x)};
  if (!isfinite(y)) return {isinf(x) ? fabs(x) : y - y, x == 0 ? x : y - y};
  const Complex<T> turn = op::on_unit_circle(y);
  return op::hyperbolic_pair(x, turn.re, turn.im);
}

OF_COMPLEX sinh(Complex<T> z) {
  const T x = z.re, y = z.im;
  if (y == 0) return {sinh(x), y};
  if (!isfinite(y)) return {x == 0 || isinf(x) ? x : y - y, y - y};
  const Complex<T> turn = op::on_unit_circle(y);
  return op::swap_parts(op::hyperbolic_pair(x, turn.im, turn.re));
}

OF_COMPLEX tanh(Complex<T> z) {
  const T x = z.re, y = z.im;
  if (y == 0) return {tanh(x), y};
  if (!isfinite(y) && isinf(x)) return {copysign(T(1), x), copysign(T(0), y)};
  if (!isfinite(y)) return {x == 0 ? x : y - y, y - y};
  const T t = tan(y), secant_squared = fma(t, t, T(1));
  if (fabs(x) > (sizeof(T) == 4 ? 11 : 22))  // the real part has rounded to 1
    return {copysign(T(1), x), 4 * t / secant_squared * exp(-2 * fabs(x))};
  const T s = sinh(x), divisor = fma(secant_squared * s, s, T(1));
  return {secant_squared * sqrt(fma(s, s, T(1))) * s / divisor, t / divisor};
}

OF_COMPLEX cos(Complex<T> z) { return cosh(op::times_i(z)); }
OF_COMPLEX sin(Complex<T> z) { return op::swap_parts(sinh(op::swap_parts(z))); }
OF_COMPLEX tan(Complex<T> z) { return op::swap_parts(tanh(op::swap_parts(z))); }

OF_COMPLEX asin(Complex<T> z) {
  const T x = z.re, y = z.im;
  if (op::larger_part(z) > op::FAR_FROM_ONE<T>)
    return {atan2(x, fabs(y)), copysign(op::log_magnitude(z) + T(op::LN_2), y)};
  const Complex<T> a = sqrt(Complex<T>(1 - x, -y)), b = sqrt(Complex<T>(1 + x, y));
  return {x == 0 ? x : atan2(x, a.re * b.re - a.im * b.im), asinh(a.re * b.im - a.im * b.re)};
}

OF_COMPLEX acos(Complex<T> z) {
  const T x = z.re, y = z.im;
  if (op::larger_part(z) > op::FAR_FROM_ONE<T>)
    return {atan2(fabs(y), x), -copysign(op::log_magnitude(z) + T(op::LN_2), y)};
  const Complex<T> a = sqrt(Complex<T>(1 - x, -y)), b = sqrt(Complex<T>(1 + x, y));
  return {x == 0 ? T(op::HALF_PI) : 2 * atan2(a.re, b.re), asinh(b.re * a.im - b.im * a.re)};
}

OF_COMPLEX atanh(Complex<T> z) {
  const T x = fabs(z.re), y = z.im;
  if (op::larger_part(z) > op::FAR_FROM_ONE<T>) {
    const T re = isinf(z) ? T(0) : (Complex<T>(1) / z).re;
    const bool is_known = isinf(y) || !isnan(z);
    return {copysign(re, z.re), is_known ? copysign(T(op::HALF_PI), y) : x + y};
  }
  const bool is_at_pole = x == 1 && fabs(y) < 1 / op::FAR_FROM_ONE<T>;  // y * y may underflow
  const T re = is_at_pole ? (T(op::LN_2) - log(fabs(y))) / 2
                          : log1p(4 * x / fma(1 - x, 1 - x, y * y)) / 4;
  return {copysign(x == 0 ? x : re, z.re), atan2(2 * y, fma(1 - x, 1 + x, -y * y)) / 2};
}

OF_COMPLEX asinh(Complex<T> z) { return op::swap_parts(asin(op::swap_parts(z))); }
OF_COMPLEX atan(Complex<T> z) { return op::swap_parts(atanh(op::swap_parts(z))); }

OF_COMPLEX acosh(Complex<T> z) {
  const Complex<T> angle = acos(z);
  return {fabs(angle.im), copysign(angle.re, z.im)};
}

namespace op {

// As in NumPy, a small whole exponent is done by multiplying, so that 1j ** 2 is exactly -1.
OF_COMPLEX power(Complex<T> base, Complex<T> exponent) {
  const Complex<T> zero(0), one(1);
  if (exponent == zero) return one;
  if (base == zero) return exponent.re > 0 ? zero : zero / zero;
  const T whole = rint(exponent.re);
  if (exponent != Complex<T>(whole) || fabs(whole) >= 100) return exp(exponent * log(base));
  int bits = int(fabs(whole));
  for (; bits % 2 == 0; bits /= 2) base = base * base;
  Complex<T> result = base;
  while (bits /= 2) {
    base = base * base;
    if (bits % 2) result = result * base;
  }
  return whole < 0 ? one / result : result;
}

}  // namespace op

#undef OF_COMPLEX
