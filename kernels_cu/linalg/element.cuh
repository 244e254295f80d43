// The type of a matrix's elements, which is real or complex, and the arithmetic that both share.
//
// A kernel that takes only real matrices calls its elements `Real`.
#pragma once
#include "common/complex.cuh"

template <class T> DEVICE T real_part(T x) { return x; }
template <class T> DEVICE T real_part(Complex<T> z) { return z.re; }

using Element = Config::Element;
using Real = decltype(real_part(Element()));
constexpr bool IS_COMPLEX = !is_same<Element, Real>;

template <class T> DEVICE T conjugate(T x) { return x; }
template <class T> DEVICE Complex<T> conjugate(Complex<T> z) { return {z.re, -z.im}; }
template <bool CONJUGATES> DEVICE Element conjugate_if(Element x) {
  return CONJUGATES ? conjugate(x) : x;
}

// Applies a function of real numbers to each part of an element.
template <class T, class Function> DEVICE T on_parts(T x, Function function) { return function(x); }
template <class T, class Function> DEVICE Complex<T> on_parts(Complex<T> z, Function function) {
  return {function(z.re), function(z.im)};
}

template <class T> DEVICE Complex<T> fma(Complex<T> a, Complex<T> b, Complex<T> sum) {
  return {fma(a.re, b.re, fma(-a.im, b.im, sum.re)), fma(a.re, b.im, fma(a.im, b.re, sum.im))};
}

// sum + |x|^2
template <class T> DEVICE T add_square(T x, T sum) { return fma(x, x, sum); }
template <class T> DEVICE T add_square(Complex<T> z, T sum) {
  return fma(z.re, z.re, fma(z.im, z.im, sum));
}

// The size by which pivots are chosen. As in LAPACK, that of a complex number needs no root.
template <class T> DEVICE T pivot_size(T x) { return fabs(x); }
template <class T> DEVICE T pivot_size(Complex<T> z) { return fabs(z.re) + fabs(z.im); }

// Divides many values by one, with no branch and in a fraction of a division's time.
//
// A product with the reciprocal can be off by a unit in the last place, so that even 49 / 49 is not
// 1. One step of Newton's method corrects that.
template <class T> struct DivisorOf {
  T scale, value, reciprocal;

  // The reciprocal of a very small divisor would overflow, so both operands are scaled up.
  DEVICE static DivisorOf of(T value) {
    constexpr T SMALL = sizeof(T) == 4 ? 0x1p-120 : 0x1p-1000;
    const T scale = fabs(value) < SMALL ? T(0x1p64) : T(1);
    return {scale, value * scale, 1 / (value * scale)};
  }
  DEVICE T divide(T dividend) const {
    const T scaled = dividend * scale, rough = scaled * reciprocal;
    const T refined = fma(fma(-rough, value, scaled), reciprocal, rough);
    return refined == refined ? refined : rough;  // the correction of an infinity is NaN
  }
};

// The reciprocal of a complex number needs the squares of its parts. If those could leave the range
// of floats, both operands are scaled by the power of two that brings the divisor just below 1.
template <class T> struct DivisorOf<Complex<T>> {
  T scale;
  Complex<T> value, reciprocal;

  DEVICE static DivisorOf of(Complex<T> z) {
    constexpr T SMALLEST_NORMAL = sizeof(T) == 4 ? 0x1p-126 : 0x1p-1022;
    const T larger = fmax(fmax(fabs(z.re), fabs(z.im)), SMALLEST_NORMAL);
    const bool is_moderate = larger > T(0x1p-40) && larger < T(0x1p40);
    const T scale = is_moderate ? T(1) : scalbn(T(0.25), -ilogb(larger));
    const Complex<T> value(z.re * scale, z.im * scale);
    const T factor = 1 / add_square(value, T(0));
    return {scale, value, {value.re * factor, -value.im * factor}};
  }
  DEVICE Complex<T> divide(Complex<T> dividend) const {
    const Complex<T> scaled(dividend.re * scale, dividend.im * scale), rough = scaled * reciprocal;
    const Complex<T> refined = fma(fma(-rough, value, scaled), reciprocal, rough);
    // Here the correction is itself rounded. Equal rows must still cancel, to show as singular.
    return scaled == value ? Complex<T>(1) : refined == refined ? refined : rough;
  }
};

using Divisor = DivisorOf<Element>;
