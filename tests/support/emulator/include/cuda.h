// CUDA C++'s keywords and built-in functions, for a host compiler.
#include "emulator.h"

#define __CUDACC_VER_MAJOR__ 13
#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define __shared__ static
#define __align__(n) alignas(n)
#define threadIdx (coordinates().thread)
#define blockIdx (coordinates().block)
#define blockDim (coordinates().block_size)
#define gridDim (coordinates().grid_size)
#define memcpy __builtin_memcpy
#define UNCHECKED __attribute__((no_sanitize_thread, noinline))

UNCHECKED inline Coordinates coordinates() { return *emu_coordinates(); }

// As vectors, so that each moves in one access, whose alignment is then checked.
typedef unsigned uint2 __attribute__((vector_size(8)));
typedef unsigned uint4 __attribute__((vector_size(16)));

#define UNARY(name)                                              \
  inline float name(float x) { return __builtin_##name##f(x); } \
  inline double name(double x) { return __builtin_##name(x); }
#define BINARY(name)                                                         \
  inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
  inline double name(double x, double y) { return __builtin_##name(x, y); }
UNARY(fabs) UNARY(sqrt) UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p) UNARY(log2) UNARY(log10)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(sinh) UNARY(cosh)
UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh) UNARY(ceil) UNARY(floor) UNARY(trunc) UNARY(rint)
BINARY(atan2) BINARY(copysign) BINARY(hypot) BINARY(nextafter) BINARY(fmod) BINARY(pow)
BINARY(fmax) BINARY(fmin) UNARY(erf) UNARY(erfc) UNARY(cbrt) UNARY(exp2)
template <class T> void sincos(T x, T* sine, T* cosine) { *sine = sin(x), *cosine = cos(x); }
template <class T> int ilogb(T x) { return __builtin_ilogb(x); }
template <class T> T scalbn(T x, int exponent) { return T(__builtin_scalbn(x, exponent)); }
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
template <class T> T rsqrt(T x) { return T(1 / sqrt(double(x))); }
template <class T> T cospi(T x) { return T(__builtin_cosl(x * 3.14159265358979323846L)); }
template <class T> T sinpi(T x) { return T(__builtin_sinl(x * 3.14159265358979323846L)); }
template <class T> void sincospi(T x, T* sine, T* cosine) { *sine = sinpi(x), *cosine = cospi(x); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> bool isinf(T x) { return __builtin_isinf(x); }
template <class T> bool isnan(T x) { return x != x; }
template <class T> bool signbit(T x) { return __builtin_signbit(x); }
template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a > b ? a : b; }

inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}

inline void __syncthreads() { emu_sync_block(); }
inline void __syncwarp() { emu_sync_warp(); }
inline void __threadfence() { emu_fence(); }

UNCHECKED inline int lane_number() { return (threadIdx.y * blockDim.x + threadIdx.x) % 32; }

template <class T> UNCHECKED T __shfl_sync(unsigned, T value, int lane) {
  unsigned alive;
  const char* all = emu_exchange(&value, sizeof(T), &alive);
  if (!(alive >> lane % 32 & 1)) emu_fail("a shuffle reads a lane that has exited");
  return *reinterpret_cast<const T*>(all + lane % 32 * 64);
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int distance) {
  return __shfl_sync(mask, value, lane_number() ^ distance);
}
UNCHECKED inline unsigned __ballot_sync(unsigned, bool value) {
  unsigned alive, votes = 0;
  const char* all = emu_exchange(&value, 1, &alive);
  for (int lane = 0; lane < 32; ++lane) votes |= unsigned(all[lane * 64] != 0) << lane;
  return votes & alive;
}
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline unsigned __reduce_max_sync(unsigned mask, unsigned value) {
  for (int distance = 1; distance < 32; distance *= 2)
    if (const unsigned other = __shfl_xor_sync(mask, value, distance); other > value) value = other;
  return value;
}
inline bool __any_sync(unsigned mask, bool value) { return __ballot_sync(mask, value); }

#define ATOMIC(name, result)                              \
  template <class T> UNCHECKED T name(T* address, T given) { \
    emu_atomic(address, sizeof(T));                       \
    const T old = *address;                               \
    *address = result;                                    \
    return old;                                           \
  }
ATOMIC(atomicExch, given)
ATOMIC(atomicAdd, old + given)
ATOMIC(atomicMax, old > given ? old : given)
ATOMIC(atomicMin, old < given ? old : given)

template <class T> struct Bytes { alignas(T) char bytes[sizeof(T)]; };

template <class T> UNCHECKED Bytes<T> parameter_at(const void* words) {
  Bytes<T> value;
  memcpy(&value, words, sizeof(T));
  return value;
}

template <int... NUMBERS> struct Numbers {};
template <class... Types, int... NUMBERS>
void call_with(void (*kernel)(Types...), void** table, Numbers<NUMBERS...>) {
  kernel(__builtin_bit_cast(Types, parameter_at<Types>(table[NUMBERS]))...);
}
template <class... Types> void call_with(void (*kernel)(Types...), void** table) {
  call_with(kernel, table, Numbers<__integer_pack(int(sizeof...(Types)))...>());
}
template <class... Types> int size_of_parameter(void (*)(Types...), int number) {
  const int sizes[] = {int(sizeof(Types))..., 0};
  return sizes[number];
}

// The linker marks where this library starts, and where its static shared memory lies.
extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], __bss_start[], _end[];

#define EXPORTED extern "C" __attribute__((visibility("default")))
#define EXPORT_KERNEL(kernel)                                                           \
  EXPORTED void emu_entry(void** table) { call_with(kernel, table); }                   \
  EXPORTED int emu_parameter_size(int number) { return size_of_parameter(kernel, number); } \
  EXPORTED UNCHECKED void emu_image(char** marks) {                                     \
    marks[0] = __ehdr_start, marks[1] = __bss_start, marks[2] = _end;                   \
  }
