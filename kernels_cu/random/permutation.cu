// The first `count` values of a random permutation of `length` numbers, each computed by itself.
// ops/random/permutation.py explains the method, and has the same in NumPy.
#include "random/stream.cuh"

constexpr int ROUNDS = Config::ROUNDS, THREADS = Config::THREADS;

// Each bit of the result depends on all the bits of `x`.
DEVICE u32 scramble(u32 x) {
  x *= 0x9E3779B1u;
  x = (x ^ x >> 16) * 0x85EBCA6Bu;
  return (x ^ x >> 13) * 0xC2B2AE35u;
}

extern "C" __global__ void __launch_bounds__(THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  RandomBits keys[ROUNDS / 4];
  const u64 seed = p.seed_and_draw[0], draw = p.seed_and_draw[1];
  UNROLL for (u32 n = 0; n < ROUNDS / 4; ++n) keys[n] = Stream{seed, draw, n, 0}.block(0);
  const u32 side = p.side;
  const i64 start = i64(blockIdx.x) * THREADS * p.items;
  const i64 end = lesser(start + THREADS * p.items, p.count);
  for (i64 element = start + threadIdx.x; element < end; element += THREADS) {
    i64 quotient = element;
    u32 low = peel(quotient, side), high = quotient;
    u64 value;
    do {
      UNROLL for (int round = 0; round < ROUNDS; ++round) {
        const u32 step = __umulhi(scramble(low ^ keys[round / 4].word[round % 4]), side);
        const u32 moved = high < step ? high - step + side : high - step;
        high = low;
        low = moved;
      }
      value = u64(high) * side + low;
    } while (value >= u64(p.length));
    p.result[element] = value;
  }
}
