// Turns random bits into a real number whose logarithm is finite and not zero.
#pragma once
#include "common/types.cuh"

// A uniform value strictly between 0 and 1. Small values keep all the bits of the word, so the
// tails that come from their logarithms reach far.
template <class Real, class Word> DEVICE Real open_unit(Word word) {
  constexpr Real STEP = sizeof(Word) == 8 ? 0x1p-64 : 0x1p-32;
  constexpr Real BELOW_ONE = sizeof(Real) == 8 ? 1 - 0x1p-53 : 1 - 0x1p-24;
  return lesser(Real(word) * STEP + STEP / 2, BELOW_ONE);
}
