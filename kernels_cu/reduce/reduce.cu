// Reduces what a formula gives. Threads that are neighbours read neighbours in memory.
//
// ALONG_REDUCED: the axes are [kept..., reduced...], and the threads along x share one result.
// Otherwise they are [reduced..., kept...], and the threads along y share a vector of results.
// With several splits, each block leaves a partial result for reduce/finish.cu.
#include "common/partial.cuh"

constexpr int RANK = Formula::RANK, REDUCED_RANK = RANK - Config::KEPT_RANK;
constexpr bool ALONG = Config::ALONG_REDUCED;
constexpr int FIRST_KEPT = ALONG ? 0 : REDUCED_RANK, FIRST_REDUCED = ALONG ? Config::KEPT_RANK : 0;

DEVICE Partial combine_along_y(Partial partial) {
  __shared__ Partial of_thread[Config::THREADS];
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  for (int half = blockDim.y / 2; half > 0; half /= 2) {
    of_thread[thread] = partial;
    __syncthreads();
    if (threadIdx.y < half) partial = combine(partial, of_thread[thread + half * blockDim.x]);
    __syncthreads();
  }
  return partial;
}

template <int W> DEVICE void reduce(const Parameters& p) {
  constexpr int KEPT_WIDTH = ALONG ? 1 : W, REDUCED_WIDTH = ALONG ? W : 1;
  constexpr int AT_ONCE = Config::LOADS_IN_FLIGHT * (W == 1 ? 2 : 1);
  const int lane = ALONG ? threadIdx.x : threadIdx.y, lanes = ALONG ? blockDim.x : blockDim.y;
  const int team = ALONG ? threadIdx.y : threadIdx.x, teams = ALONG ? blockDim.y : blockDim.x;
  const u32 blocks = gridDim.x / u32(p.splits), split = blockIdx.x / blocks;
  const i64 result = (i64(blockIdx.x - split * blocks) * teams + team) * KEPT_WIDTH;
  const i64 count = result < p.results ? p.count : 0, step = lanes * REDUCED_WIDTH;

  Partial partials[W];
  UNROLL for (Partial& partial : partials) partial = no_elements();
  Point<RANK> base;
  unravel<FIRST_KEPT, FIRST_KEPT + Config::KEPT_RANK - 1>(base, result, p.shape);

  // The splits take turns, so together they sweep through memory once.
  i64 first = split * (step * AT_ONCE) + lane * REDUCED_WIDTH;
  NO_UNROLL for (; first < count; first += p.splits * (step * AT_ONCE)) {
    Point<RANK> at[AT_ONCE];
    Formula::Inputs<W> inputs[AT_ONCE];
    UNROLL for (int i = 0; i < AT_ONCE; ++i) {
      at[i] = base;
      unravel<FIRST_REDUCED, FIRST_REDUCED + REDUCED_RANK - 1>(at[i], first + i * step, p.shape);
      if (first + i * step < count) inputs[i] = p.formula.load<W>(at[i]);
    }
    UNROLL for (int i = 0; i < AT_ONCE; ++i) {
      if (first + i * step >= count) break;
      const auto values = p.formula.apply<W>(at[i], inputs[i]);
      UNROLL for (int w = 0; w < W; ++w) {
        const i64 index = first + i * step + (ALONG ? w : 0);
        partials[w] = combine(partials[w], partial_of(cast<Total>(values[w]), index));
      }
    }
  }

  UNROLL for (int w = KEPT_WIDTH; w < W; ++w) partials[0] = combine(partials[0], partials[w]);
  UNROLL for (int w = 0; w < KEPT_WIDTH; ++w) {
    const Partial all = ALONG ? combine_lanes(partials[w], lanes) : combine_along_y(partials[w]);
    if (lane != 0 || result >= p.results) continue;
    if (p.splits > 1) reinterpret_cast<Partial*>(p.partials)[(result + w) * p.splits + split] = all;
    else p.output[result + w] = result_of(all, p.count);
  }
}

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  if (p.in_vectors) reduce<Config::WIDTH>(p);
  else reduce<1>(p);
}
