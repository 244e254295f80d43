// Philox4x64-10 (Salmon, Moraes, Dror and Shaw, 2011). Each thread turns one block into values.
// The key is the seed. The counter holds the block's number from 1, the draw's number, and the
// number of the attempt. ops/random/distribution.py lists the parameters of each distribution.
#include "random/unit_interval.cuh"

enum { RAND, RANDN, RANDINT, UNIFORM, NORMAL, LOGNORMAL, EXPONENTIAL };
constexpr int KIND = Config::DISTRIBUTION;
using Word = Either<Config::WORD_BYTES == 8, u64, u32>;
using Real = Either<Config::WORD_BYTES == 8, f64, f32>;
using Value = Either<KIND == RANDINT, i64, Real>;
constexpr int COUNT = 32 / Config::WORD_BYTES, WORD_BITS = 8 * Config::WORD_BYTES;

DEVICE Vector<u64, 4> philox(Vector<u64, 4> x, u64 key0) {
  constexpr u64 MULTIPLIER0 = 0xD2E7470EE14C6C93, MULTIPLIER1 = 0xCA5A826395121157;
  u64 key1 = 0;
  UNROLL for (int round = 0; round < 10; ++round) {
    x = {{__umul64hi(MULTIPLIER1, x[2]) ^ x[1] ^ key0, MULTIPLIER1 * x[2],
          __umul64hi(MULTIPLIER0, x[0]) ^ x[3] ^ key1, MULTIPLIER0 * x[0]}};
    key0 += 0x9E3779B97F4A7C15;
    key1 += 0xBB67AE8584CAA73B;
  }
  return x;
}

// A 64-bit division would cost more than the random bits do. The quotient that comes from the
// reciprocal, which is (2^64 - 1) / divisor, is at most 1 too small.
DEVICE u64 modulo(u64 x, u64 divisor, u64 reciprocal) {
  const u64 rest = x - __umul64hi(x, reciprocal) * divisor;
  return rest < divisor ? rest : rest - divisor;
}

// Takes a value of the standard distribution to the one with the given parameters.
template <class P> DEVICE Value transform(Value x, const P& p) {
  if constexpr (KIND == UNIFORM) {
    const Real low = p.numbers[0].value, high = p.numbers[1].value, y = x * (high - low) + low;
    return y < high ? y : low;  // rounding may reach `high`, which the range excludes
  } else if constexpr (KIND == NORMAL || KIND == LOGNORMAL) {
    const Real y = x * p.numbers[1].value + p.numbers[0].value;
    return KIND == NORMAL ? y : exp(y);
  } else if constexpr (KIND == EXPONENTIAL) {
    return x * p.numbers[0].value;
  } else {
    return x;
  }
}

template <class P> DEVICE Vector<Value, COUNT> distribute(u64 number, const P& p) {
  const auto attempt = [&](u64 n) {
    return philox({{number + 1, u64(p.seed_and_draw[1]), n}}, p.seed_and_draw[0]);
  };
  Vector<u64, 4> block = attempt(0);
  constexpr int PER_LONG = COUNT / 4;
  const auto word = [&](int i) { return Word(block[i / PER_LONG] >> (i % PER_LONG * 32)); };
  Vector<Value, COUNT> values;
  UNROLL for (int i = 0; i < COUNT; ++i) {
    if constexpr (KIND == RANDINT) {
      const u64 low = p.numbers[0].value, span = p.numbers[1].value;  // a span of 0 is 2^64
      u64 offset = modulo(block[i], span, p.numbers[2].value);
      // A word in the last, partial run of `span` values would favour the low ones.
      for (u64 n = 1; block[i] - offset > -span; ++n) {
        block[i] = attempt(n)[i];
        offset = modulo(block[i], span, p.numbers[2].value);
      }
      values[i] = Value(low + offset);
    } else if constexpr (KIND == EXPONENTIAL) {
      values[i] = -log(open_unit<Real>(word(i)));
    } else if constexpr (KIND == RAND || KIND == UNIFORM) {
      constexpr Real STEP = 1 / Real(1ull << Config::UNIFORM_BITS);
      values[i] = Real(word(i) >> (WORD_BITS - Config::UNIFORM_BITS)) * STEP;
    } else if (i % 2 == 0) {  // Box and Muller
      constexpr Real STEP = WORD_BITS == 64 ? 0x1p-64 : 0x1p-32;
      const Real radius = sqrt(-2 * log(Real(word(i)) * STEP + STEP));
      Real sine, cosine;
      sincospi(Real(word(i + 1)) * (2 * STEP), &sine, &cosine);
      values[i] = radius * cosine;
      values[i + 1] = radius * sine;
    }
  }
  UNROLL for (int i = 0; i < COUNT; ++i) values[i] = transform(values[i], p);
  return values;
}

// A store moves at most 16 bytes for each thread. If a thread stored both halves of its own values,
// each store would fill only half of every 32-byte sector. So a warp's threads first exchange
// halves through shared memory, until neighbouring threads hold neighbouring ones.
extern "C" __global__ void KERNEL_NAME(const __grid_constant__ Parameters p) {
  constexpr int HALF = COUNT / 2;
  __shared__ Vector<Value, COUNT> of_thread[Config::THREADS];
  begin_kernel();
  const int lane = threadIdx.x % WARP, first_thread = threadIdx.x - lane;
  const u64 first_number = u64(blockIdx.x) * Config::THREADS + first_thread;
  if (i64(first_number * COUNT) >= p.count) return;
  store_vector(of_thread[threadIdx.x].values, distribute(first_number + lane, p));
  __syncwarp();
  UNROLL for (int turn = 0; turn < 2; ++turn) {
    const int half = turn * WARP + lane;
    const auto values = load_vector<HALF>(&of_thread[first_thread + half / 2][half % 2 * HALF]);
    Point<1> at = {{i64(first_number * COUNT + half * HALF)}};
    if (p.in_vectors) {
      if (at.index[0] < p.count) p.formula.apply<HALF>(at, p.formula.load<HALF>(at), values);
      continue;
    }
    UNROLL for (int i = 0; i < HALF; ++i, ++at.index[0])
      if (at.index[0] < p.count)
        p.formula.apply<1>(at, p.formula.load<1>(at), Vector<Value, 1>{{values[i]}});
  }
}
