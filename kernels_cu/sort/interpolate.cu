// Linear interpolation in a table of rising knots, with a thread for each point. The arithmetic is
// in float64, as NumPy's is, so the difference of two float32 values cannot overflow.
#include "common/cast.cuh"

using Place = Config::Place;
using Value = Config::Value;
using Index = Config::Index;

// Returns the last knot at or below x. It must be that knots[0] <= x < knots[last].
DEVICE Index interval_of(Place x, const Place* knots, Index last) {
  // Most tables are evenly spaced, and then scaling x finds the interval with no search.
  const Place scaled = (x - knots[0]) / (knots[last] - knots[0]) * Place(last);
  const Index guess = scaled >= 0 && scaled < Place(last) ? lesser(Index(scaled), last - 1) : 0;
  if (knots[guess] <= x && x < knots[guess + 1]) return guess;
  Index low = 0, high = last;
  while (high - low > 1) {
    const Index middle = low + (high - low) / 2;
    if (knots[middle] <= x) low = middle;
    else high = middle;
  }
  return low;
}

DEVICE f64 value_at(Place x, const Parameters& p) {
  const Index last = Index(p.length - 1);
  if (x < p.knots[0]) return *p.left;
  if (x > p.knots[last]) return *p.right;
  if (last == 0 || x == p.knots[last]) return p.values[last];
  if (x != x) return x;
  const Index low = interval_of(x, p.knots, last);
  const f64 x0 = p.knots[low], x1 = p.knots[low + 1], y0 = p.values[low], y1 = p.values[low + 1];
  if (x == x0) return y0;
  const f64 slope = (y1 - y0) / (x1 - x0), from_below = slope * (x - x0) + y0;
  if (from_below == from_below) return from_below;
  // An infinite knot or value gave NaN. The other end of the interval may still decide the result.
  const f64 from_above = slope * (x - x1) + y1;
  return from_above != from_above && y0 == y1 ? y0 : from_above;
}

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  const i64 number = i64(blockIdx.x) * Config::THREADS + threadIdx.x;
  if (number < p.count) p.result[number] = Value(value_at(p.points[number], p));
}
