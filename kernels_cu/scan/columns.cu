// Running totals along the middle axis of [outer, length, inner]. A thread walks down one column.
#include "scan/prefix.cuh"

using Total = Config::Total;
using State = Either<Config::MULTIPLIES, Prod<Total>, Sum<Total>>;
// The loads in flight. Short chains of additions also round less.
constexpr int AT_ONCE = is_complex<Total> ? 16 : 32;

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  i64 outer = i64(blockIdx.x) * Config::THREADS + threadIdx.x;
  if (outer >= p.columns) return;
  const i64 column = peel(outer, p.inner);
  Total before = State{}.value;
  NO_UNROLL for (i64 done = 0; done < p.length; done += AT_ONCE) {
    const i64 first = (outer * p.length + done) * p.inner + column;
    const int left = lesser<i64>(p.length - done, AT_ONCE);
    Total values[AT_ONCE];
    UNROLL for (int i = 0; i < AT_ONCE; ++i)
      values[i] = i < left ? cast<Total>(p.source[first + i * p.inner]) : State{}.value;
    State part;
    UNROLL for (int i = 0; i < AT_ONCE; ++i) {
      part.take(values[i]);
      if (i < left)
        p.result[first + i * p.inner] = cast<Config::Result>(combine<State>(before, part.value));
    }
    before = combine<State>(before, part.value);
  }
}
