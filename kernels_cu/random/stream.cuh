// A stream of random bits for each element of a draw. ops/random/streams.py gives the same bits.
//
// It is Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). A rejection sampler needs only a few
// words for each attempt, and this block costs a quarter of the multiplications of Philox4x64's.
#pragma once
#include "random/unit_interval.cuh"

struct RandomBits {
  u32 word[4];
  DEVICE u64 pair(int number) const { return word[2 * number] | u64(word[2 * number + 1]) << 32; }
};

struct Stream {
  static constexpr int BLOCKS_PER_ATTEMPT = 4;
  u64 seed, draw, element;
  u32 attempt;

  // The counter holds the element in 48 bits, the block's number in 16, and the draw in 64.
  DEVICE RandomBits block(int part) const {
    const u32 number = attempt * BLOCKS_PER_ATTEMPT + part;
    RandomBits x = {{u32(element), u32(element >> 32) | number << 16, u32(draw), u32(draw >> 32)}};
    u32 key0 = u32(seed), key1 = u32(seed >> 32);
    UNROLL for (int round = 0; round < 10; ++round) {
      const u64 first = u64(x.word[0]) * 0xD2511F53u, second = u64(x.word[2]) * 0xCD9E8D57u;
      x = {{u32(second >> 32) ^ x.word[1] ^ key0, u32(second),
            u32(first >> 32) ^ x.word[3] ^ key1, u32(first)}};
      key0 += 0x9E3779B9u;
      key1 += 0xBB67AE85u;
    }
    return x;
  }
};
