// A value that one block computes and other blocks of the same launch wait for.
//
// Each 64-bit word holds 32 bits of the value, and a mark that they are there. The value and its
// mark thus arrive together, with no fence and in one trip to memory. The words start as zeros.
#pragma once
#include "ptx/relaxed.cuh"

template <class T> struct Published {
  static constexpr int WORDS = sizeof(T) / 4;
  u64 words[WORDS];

  DEVICE static void write(u64* to, T value) {
    u32 parts[WORDS];
    memcpy(parts, &value, sizeof(T));
    UNROLL for (int i = 0; i < WORDS; ++i) store_relaxed(to + i, 1ull << 32 | parts[i]);
  }
  DEVICE void poll(const u64* from) {
    UNROLL for (int i = 0; i < WORDS; ++i) words[i] = load_relaxed(from + i);
  }
  DEVICE bool is_incomplete() const {
    if constexpr (WORDS == 4) return !words[0] || !words[1] || !words[2] || !words[3];
    else return !words[0] || !words[WORDS - 1];
  }
  DEVICE T await(const u64* from) {
    while (is_incomplete()) poll(from);
    u32 parts[WORDS];
    UNROLL for (int i = 0; i < WORDS; ++i) parts[i] = u32(words[i]);
    T value;
    memcpy(&value, parts, sizeof(T));
    return value;
  }
};
