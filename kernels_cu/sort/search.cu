// Binary search in a sorted vector, a thread for each value sought.
#include "sort/keys.cuh"

// A complex number's place in the order: which of its parts are NaN, and then the parts' keys.
struct ComplexKey {
  int nans;
  Key re, im;
  DEVICE bool operator<(const ComplexKey& other) const {
    return nans != other.nans ? nans < other.nans : re != other.re ? re < other.re : im < other.im;
  }
  DEVICE bool operator<=(const ComplexKey& other) const { return !(other < *this); }
};

template <class T> DEVICE ComplexKey key_of(Complex<T> z) {
  return {2 * (z.re != z.re) + (z.im != z.im), key_of(z.re), key_of(z.im)};
}

extern "C" __global__ void KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  const i64 number = i64(blockIdx.x) * Config::THREADS + threadIdx.x;
  if (number >= p.count) return;
  const auto sought = key_of(p.sought[number]);
  i64 low = 0, high = p.length;
  while (low < high) {
    const i64 middle = (low + high) / 2;
    const auto key = key_of(p.sorted[middle]);
    if (Config::AFTER_EQUALS ? key <= sought : key < sought) low = middle + 1;
    else high = middle;
  }
  p.places[number] = low;
}
