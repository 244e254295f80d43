// Conversions between the element types, with the results that NumPy gives on x86-64.
#pragma once
#include "ptx/convert.cuh"

template <class T> DEVICE Wide<T> widen(T x) {
  if constexpr (is_same<T, f16>) return f16_to_f32(x);
  else if constexpr (is_same<T, bf16>) return __uint_as_float(u32(x.bits) << 16);
  else return x;
}

template <class To, class From> DEVICE To cast(From x) {
  if constexpr (is_same<To, From>) return x;
  else if constexpr (is_half<From>) return cast<To>(widen(x));
  else if constexpr (is_same<To, bool>) return x != 0;
  else if constexpr (is_complex<To> && is_complex<From>) return To(x.re, x.im);
  else if constexpr (is_complex<To>) return To(typename To::Part(x));
  else if constexpr (is_same<To, f16>) return to_f16(Either<is_same<From, f64>, f64, f32>(x));
  else if constexpr (is_same<To, bf16>) return to_bf16(f32(x));
  else if constexpr (is_real<To> || !is_real<From>) return To(x);
  else if constexpr (is_same<To, u64>) return x >= From(0x1p63) ? u64(x) : u64(cast<i64>(x));
  else if constexpr (is_same<To, u32>) return u32(cast<i64>(x));
  else if constexpr (is_same<To, i64>) return fabs(x) < From(0x1p63) ? i64(x) : i64(1ull << 63);
  else return To(fabs(x) < From(0x1p31) ? i32(x) : i32(1u << 31));
}
