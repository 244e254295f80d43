// Reduces an expression tree over any axes. ops/quick/formula.py writes the formula.
//
// 2^lane_bits threads share each result, and their indices are 2^apart_bits apart. They are
// neighbours when rows are reduced, and spread out when columns are, so that loads coalesce either
// way. For a long reduction with few results, `splits` blocks share each result and store their
// accumulators (states). A second launch of this same kernel, in which `merged_splits` is their
// number, merges them. ops/quick/reduction.py chooses these numbers.
#include "quick/axes.cuh"

constexpr int THREADS = Config::THREADS, ITEMS = Config::ITEMS;
using State = Formula::State;

// Merges the states of the threads that share a result into the first of them, through shared
// memory between warps and then by shuffles. The order of the merges depends only on `lanes`.
DEVICE void merge_lanes(State& state, int lane, int lanes, int apart) {
  alignas(u64) alignas(State) __shared__ u64 words[ceil_div<int>(THREADS * sizeof(State), 8)];
  State* states = reinterpret_cast<State*>(words);
  int half = lanes / 2;
  for (; half * apart >= WARP; half /= 2) {
    if (lane >= half && lane < 2 * half) states[threadIdx.x] = state;
    __syncthreads();
    if (lane < half) state.merge(states[threadIdx.x + half * apart]);
  }
  for (; half > 0; half /= 2) state.merge(shuffle_xor(state, half * apart));
}

// With 64-bit indices, some assemblers spill to fit more blocks on an SM, unless told not to.
constexpr int BLOCKS_PER_SM = sizeof(Config::Index) == 8 ? 2 : 0;

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  const auto& sizes = p.sizes;
  const int lane_bits = sizes.lane_bits, apart_bits = sizes.apart_bits;
  const int lanes = 1 << lane_bits, apart = 1 << apart_bits;
  const int lane = threadIdx.x >> apart_bits & (lanes - 1);
  const int in_block = threadIdx.x >> (apart_bits + lane_bits) << apart_bits | threadIdx.x & (apart - 1);
  const u32 splits = sizes.splits, tile = blockIdx.x / splits, split = blockIdx.x - tile * splits;
  const Index result = Index(tile) * (THREADS >> lane_bits) + in_block;
  const bool exists = result < Index(sizes.results);
  const Index length = sizes.length, step = Index(splits) << lane_bits;
  State* partials = reinterpret_cast<State*>(p.partials);

  State state;
  Offsets origin = offsets_from(sizes.first);
  if (exists) origin = advanced(origin, result, sizes.kept_axes);
  if (exists && sizes.merged_splits) {
    // Unrolled further, this loop can need so many registers that fewer blocks fit on an SM.
    _Pragma("unroll 2") for (int part = lane; part < int(sizes.merged_splits); part += lanes)
      state.merge(partials[result * sizes.merged_splits + part]);
  } else if (exists) {
    NO_UNROLL for (Index first = Index(split) * lanes + lane; first < length; first += ITEMS * step) {
      Offsets offsets[ITEMS];
      Formula::Inputs inputs[ITEMS];
      // All loads come first, so that they are in flight together. Those past the end reread the
      // last element.
      UNROLL for (int item = 0; item < ITEMS; ++item) {
        offsets[item] = advanced(origin, lesser(first + item * step, length - 1), sizes.axes);
        inputs[item] = p.formula.load(offsets[item].of);
      }
      UNROLL for (int item = 0; item < ITEMS; ++item)
        if (const Index place = first + item * step; place < length)
          p.formula.apply(inputs[item], offsets[item].of, sizes.constants, state, place);
    }
  }

  merge_lanes(state, lane, lanes, apart);
  if (!exists || lane != 0) return;
  if (splits > 1) partials[result * i64(splits) + split] = state;
  else p.formula.finish(state, origin.of, sizes.length);
}
