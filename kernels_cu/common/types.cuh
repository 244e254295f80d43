// Basic types. NVRTC 13.0 has no headers, not even stdint.h, so the kernels include none.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using f32 = float;
using f64 = double;
struct f16 { u16 bits; };
struct bf16 { u16 bits; };
template <class T> struct Complex;  // complex.cuh defines it, for the kernels that use it

#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;
template <class T> constexpr bool is_half = is_same<T, f16> || is_same<T, bf16>;
template <class T> constexpr bool is_real = is_same<T, f32> || is_same<T, f64>;
template <class T> constexpr bool is_complex = false;
template <class T> constexpr bool is_complex<Complex<T>> = true;
template <class T>
constexpr bool is_signed = is_same<T, i8> || is_same<T, i16> || is_same<T, i32> || is_same<T, i64>;

template <bool CONDITION, class A, class B> struct Choice { using Type = A; };
template <class A, class B> struct Choice<false, A, B> { using Type = B; };
template <bool CONDITION, class A, class B> using Either = typename Choice<CONDITION, A, B>::Type;

template <class T> struct WithoutConst { using Type = T; };
template <class T> struct WithoutConst<const T> { using Type = T; };
template <class T> using Unqualified = typename WithoutConst<T>::Type;

// The type that arithmetic on T is done in.
template <class T> using Wide = Either<is_half<T>, f32, T>;

template <class T> DEVICE constexpr T lesser(T a, T b) { return a < b ? a : b; }
template <class T> DEVICE constexpr T ceil_div(T count, T divisor) {
  return (count + divisor - 1) / divisor;
}

// Takes `index` modulo `extent` off `index`. A 64-bit division is several times slower, and rare.
DEVICE i64 peel(i64& index, i64 extent) {
  const i64 quotient = (index | extent) >> 32 ? index / extent : i64(u32(index) / u32(extent));
  const i64 remainder = index - quotient * extent;
  index = quotient;
  return remainder;
}

// `peel` for a divisor that comes with its reciprocal and that one's scale. Exact below 2^31.
template <class T> DEVICE T peel_by(T& index, const i64 (&divisor)[3]) {
  if constexpr (sizeof(T) == 8) {
    return peel(index, divisor[0]);
  } else {
    const T quotient = T(u64(u32(index)) * u32(divisor[1]) >> u32(divisor[2]));
    const T remainder = index - quotient * T(divisor[0]);
    index = quotient;
    return remainder;
  }
}

// Members of a kernel's `Parameters`, which ops/codegen/parameters.py declares.
template <class T> struct alignas(8) Scalar { T value; };
struct alignas(64) TensorMap { u64 opaque[16]; };
