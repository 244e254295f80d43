// Sliding dot products: result[i] is the sum over k of signal[start + i + k] * taps[k], without the
// terms that lie outside the signal. A block computes TILE neighbouring results. Each thread keeps
// ITEMS neighbouring sums in registers, so that one load from shared memory serves many products.
//
// With HAS_DRAFT, a quicker method has computed the results already, perhaps in their own place. A
// tile of them that is finite is kept. See ops/reduce/correlation.py for why the others are not.
#include "common/cast.cuh"

using Element = Config::Element;
// Integers are summed without a sign, for which C++ defines overflow to wrap around.
using Number = Either<is_real<Element>, Element, Either<sizeof(Element) == 8, u64, u32>>;

constexpr int THREADS = Config::THREADS, ITEMS = Config::ITEMS, TILE = THREADS * ITEMS;
constexpr int CHUNK = 2 * THREADS;  // the taps that are in shared memory at once
static_assert(ITEMS % 2 == 1, "an odd distance puts the threads' windows in different banks");

DEVICE bool is_finite(Number x) { return x - x == 0; }

// Adds the products with the taps from `tap` on, GROUP at a time, while a whole group is left.
template <int GROUP>
DEVICE void add_groups(Number (&sums)[ITEMS], const Number* window, const Number* taps, int& tap,
                       int count) {
  NO_UNROLL for (; tap + GROUP <= count; tap += GROUP) {
    Number values[ITEMS + GROUP - 1];
    UNROLL for (int i = 0; i < ITEMS + GROUP - 1; ++i) values[i] = window[tap + i];
    UNROLL for (int k = 0; k < GROUP; ++k) {
      const Number weight = taps[tap + k];
      UNROLL for (int i = 0; i < ITEMS; ++i) {
        if constexpr (is_real<Number>) sums[i] = fma(values[i + k], weight, sums[i]);
        else sums[i] += values[i + k] * weight;
      }
    }
  }
}

// The result for the window at `start`, from just those terms that lie inside the signal.
DEVICE Number sum_inside_signal(const Parameters& p, i64 start) {
  const i64 end = lesser(p.tap_count, p.length - start);
  f64 sum = 0;
  NO_UNROLL for (i64 k = start < 0 ? -start : 0; k < end && sum == sum; ++k)
    sum += f64(p.signal[(start + k) * p.signal_stride]) * f64(p.taps[k * p.tap_stride]);
  return Number(sum);
}

// Copies the tile's draft to the result, and returns whether all of it is finite.
DEVICE bool copy_draft(const Parameters& p, i64 first) {
  Element values[ITEMS];
  UNROLL for (int i = 0; i < ITEMS; ++i) {
    const i64 place = first + i * THREADS + threadIdx.x;
    values[i] = place < p.count ? p.draft[place] : Element(0);
  }
  bool has_fault = false;
  UNROLL for (int i = 0; i < ITEMS; ++i) {
    const i64 place = first + i * THREADS + threadIdx.x;
    if (place < p.count && p.draft != p.result) p.result[place] = values[i];
    has_fault |= !is_finite(values[i]);
  }
  __shared__ u32 faults_by_warp[THREADS / WARP];
  u32 faults = __ballot_sync(ALL_LANES, has_fault);
  if (threadIdx.x % WARP == 0) faults_by_warp[threadIdx.x / WARP] = faults;
  __syncthreads();
  UNROLL for (int warp = 0; warp < THREADS / WARP; ++warp) faults |= faults_by_warp[warp];
  return faults == 0;
}

extern "C" __global__ void __launch_bounds__(THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  __shared__ Number stretch[TILE + CHUNK], taps[CHUNK];
  begin_kernel();
  const int thread = threadIdx.x;
  const i64 first = i64(blockIdx.x) * TILE;
  if (Config::HAS_DRAFT && copy_draft(p, first)) return;

  // Leave out the chunks of taps that lie beyond the signal's ends in all of the tile's windows.
  const i64 before_signal = -(p.start + first + TILE - 1);
  const i64 begin = before_signal > 0 ? before_signal / CHUNK * CHUNK : 0;
  const i64 end = lesser(p.tap_count, p.length - (p.start + first));
  Number totals[ITEMS] = {};
  NO_UNROLL for (i64 done = begin; done < end; done += CHUNK) {
    // Copy a chunk of taps to shared memory, with the stretch of the signal that they meet.
    const int count = int(lesser<i64>(CHUNK, p.tap_count - done));
    UNROLL for (int i = 0; i < TILE + CHUNK; i += THREADS) {
      const i64 place = p.start + first + done + i + thread;
      const bool is_used = i + thread < TILE + count && place >= 0 && place < p.length;
      stretch[i + thread] = is_used ? Number(p.signal[place * p.signal_stride]) : Number(0);
    }
    for (int i = thread; i < count; i += THREADS) taps[i] = p.taps[(done + i) * p.tap_stride];
    __syncthreads();

    // Each chunk is summed apart, which keeps the rounding error of a long sum small.
    Number sums[ITEMS] = {};
    int tap = 0;
    add_groups<ITEMS + 1>(sums, stretch + thread * ITEMS, taps, tap, count);
    add_groups<4>(sums, stretch + thread * ITEMS, taps, tap, count);
    add_groups<1>(sums, stretch + thread * ITEMS, taps, tap, count);
    UNROLL for (int i = 0; i < ITEMS; ++i) totals[i] += sums[i];
    __syncthreads();
  }

  // Pass the results through shared memory, so that neighbouring threads store neighbouring ones.
  UNROLL for (int i = 0; i < ITEMS; ++i) stretch[thread * ITEMS + i] = totals[i];
  __syncthreads();
  const int results = int(lesser<i64>(TILE, p.count - first));
  NO_UNROLL for (int i = thread; i < results; i += THREADS) {
    Number total = stretch[i];
    // The zeros that stood in beyond the signal's ends give a false NaN with a tap that is not
    // finite.
    if constexpr (is_real<Number>) {
      const i64 start = p.start + first + i;
      if (total != total && (start < 0 || start + p.tap_count > p.length))
        total = sum_inside_signal(p, start);
    }
    p.result[first + i] = Element(total);
  }
}
