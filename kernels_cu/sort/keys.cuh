// Unsigned keys that are in the order of their elements. All NaN are equal, as are 0 and -0.
#pragma once
#include "common/cast.cuh"

using Element = Config::Element;
using Key = Either<sizeof(Element) == 8, u64, u32>;
constexpr Key TOP_BIT = Key(1) << (8 * sizeof(Element) - 1), LAST_KEY = TOP_BIT | (TOP_BIT - 1);

template <class T> DEVICE Key key_of(T x) {
  Either<sizeof(T) == 1, u8, Either<sizeof(T) == 2, u16, Key>> bits;
  memcpy(&bits, &x, sizeof(T));
  Key key = is_signed<T> ? bits ^ TOP_BIT : bits;
  if constexpr (is_real<T> || is_half<T>) {
    if (widen(x) != widen(x)) return Config::NAN_FIRST ? 0 : LAST_KEY;
    key = key > TOP_BIT ? key ^ LAST_KEY : key | TOP_BIT;
  }
  return Config::DESCENDING ? key ^ LAST_KEY : key;
}

constexpr int DIGIT_BITS = Config::DIGIT_BITS, DIGITS = 1 << DIGIT_BITS;
DEVICE u32 digit_of(Element x, int shift) { return u32(key_of(x) >> shift) % DIGITS; }
