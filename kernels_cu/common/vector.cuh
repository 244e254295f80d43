// A few neighbouring elements, moved in aligned pieces of up to 16 bytes.
#pragma once
#include "common/cast.cuh"

template <class T, int W> struct alignas(sizeof(T) * W < 16 ? sizeof(T) * W : 16) Vector {
  T values[W];
  DEVICE T& operator[](int i) { return values[i]; }
  DEVICE const T& operator[](int i) const { return values[i]; }
};

template <int BYTES>
using Bits = Either<(BYTES >= 16), uint4, Either<BYTES == 8, uint2, Either<BYTES == 4, u32, u16>>>;

template <class T, int W> DEVICE void copy_vector(T* to, const T* from) {
  if constexpr (W == 1) {
    *to = *from;
  } else {
    using Piece = Bits<sizeof(T) * W>;
    UNROLL for (int i = 0; i < int(sizeof(T) * W / sizeof(Piece)); ++i)
      reinterpret_cast<Piece*>(to)[i] = reinterpret_cast<const Piece*>(from)[i];
  }
}

template <int W, class T> DEVICE Vector<T, W> load_vector(const T* from) {
  Vector<T, W> result;
  copy_vector<T, W>(result.values, from);
  return result;
}

template <class T, int W> DEVICE void store_vector(T* to, const Vector<T, W>& vector) {
  copy_vector<T, W>(to, vector.values);
}

// A vector that waits in whole registers. In a Vector that is loaded under a condition, 16-bit
// values would each get a register of their own, and the thread would stall to fill them.
template <class T, int W> struct Packed {
  static constexpr bool IN_PAIRS = is_half<T> && W % 2 == 0;
  using Word = Either<IN_PAIRS, u32, T>;
  Vector<Word, (W >> IN_PAIRS)> words;

  DEVICE void load(const T* from) {
    words = load_vector<(W >> IN_PAIRS)>(reinterpret_cast<const Word*>(from));
  }
  DEVICE void set(const Vector<T, W>& values) {
    if constexpr (!IN_PAIRS) words = values;
    else UNROLL for (int i = 0; i < W; i += 2)
      words[i / 2] = values[i].bits | u32(values[i + 1].bits) << 16;
  }
  DEVICE T operator[](int i) const {
    if constexpr (IN_PAIRS) return {u16(words[i / 2] >> i % 2 * 16)};
    else return words[i];
  }
  DEVICE Wide<T> wide(int i) const {
    if constexpr (IN_PAIRS && is_same<T, bf16>)
      return __uint_as_float(i % 2 ? words[i / 2] & 0xffff0000 : words[i / 2] << 16);
    else return widen((*this)[i]);
  }
};

// Two neighbours as a T holds them: in one register if they fit.
template <class T> DEVICE auto pair_of(f32 low, f32 high) {
  if constexpr (is_same<T, bf16>) return to_bf16_pair(low, high);
  else if constexpr (is_same<T, f16>) return to_f16_pair(low, high);
  else return Vector<f32, 2>{{low, high}};
}
