// The element types c64 and c128, with their arithmetic and their order.
//
// Only kernels that use these types include this file, by way of complex_functions.cuh.
#pragma once
#include "common/types.cuh"

template <class T> struct alignas(2 * sizeof(T)) Complex {
  using Part = T;
  T re, im;

  Complex() = default;
  DEVICE Complex(T real, T imaginary = 0) : re(real), im(imaginary) {}

  friend DEVICE Complex operator-(Complex z) { return {-z.re, -z.im}; }
  friend DEVICE Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
  friend DEVICE Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
  DEVICE Complex& operator+=(Complex other) { return *this = *this + other; }

  // With no fused multiply-add, a * b has the bits of b * a, and z * conj(z) is exactly real.
  friend DEVICE Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }

  // Smith's method: dividing through by the divisor's larger part avoids the squares of its parts,
  // which would overflow or underflow long before the quotient does.
  friend DEVICE Complex operator/(Complex a, Complex b) {
    if (fabs(b.re) < fabs(b.im)) a = {a.im, -a.re}, b = {b.im, -b.re};  // both times -i
    if (b.re == 0 && b.im == 0) return {a.re / fabs(b.re), a.im / fabs(b.re)};
    const T ratio = b.im / b.re;
    // Each sum below is at most twice its larger term, so halving keeps it finite.
    constexpr T HUGE_PART = T(sizeof(T) == 4 ? 0x1p126 : 0x1p1022);
    const T scale = fmax(fmax(fabs(a.re), fabs(a.im)), fabs(b.re)) > HUGE_PART ? T(0.5) : T(1);
    const T re = a.re * scale, im = a.im * scale, divisor = fma(b.im * scale, ratio, b.re * scale);
    return {fma(im, ratio, re) / divisor, fma(-re, ratio, im) / divisor};
  }

  // As in NumPy, the real parts decide the order, and the imaginary parts break a tie. A number
  // with a NaN in either part is neither less nor greater than any other.
  friend DEVICE bool operator==(Complex a, Complex b) { return a.re == b.re && a.im == b.im; }
  friend DEVICE bool operator!=(Complex a, Complex b) { return !(a == b); }
  friend DEVICE bool operator<(Complex a, Complex b) {
    return a.re == b.re ? a.im < b.im : a.re < b.re && a.im == a.im && b.im == b.im;
  }
  friend DEVICE bool operator>(Complex a, Complex b) { return b < a; }
  friend DEVICE bool operator<=(Complex a, Complex b) { return a < b || a == b; }
  friend DEVICE bool operator>=(Complex a, Complex b) { return b <= a; }
};

using c64 = Complex<f32>;
using c128 = Complex<f64>;

template <class T> DEVICE Complex<T> __shfl_sync(u32 lanes, Complex<T> z, int lane) {
  return {__shfl_sync(lanes, z.re, lane), __shfl_sync(lanes, z.im, lane)};
}
