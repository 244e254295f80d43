// Finds the KeyRange of each row of a mask, with one warp for each row. Attention then skips the
// tiles outside that range. It never reads a mask that only pads, or is a triangle, a band or
// blocks. Given the transposed mask, it finds the range of queries that see each key.
#include "attention/mask.cuh"
#include "common/across_lanes.cuh"

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  const i64 number = i64(blockIdx.x) * (Config::THREADS / WARP) + threadIdx.x / WARP;
  if (number >= p.rows) return;
  i64 batch = number;
  const i64 query = peel(batch, p.queries), head = peel(batch, p.heads);
  const auto* row = row_of(p.mask, batch, head, query);
  const auto addend = [&](int key) { return mask_addend<f64>(p.mask, row, key); };
  const f64 hidden = minus_infinity<f64>(), left = addend(0), right = addend(p.capacity - 1);

  int first = 0, end = p.capacity, unchanged = 0;
  // If both ends are visible and one is changed, the range is the whole row and is not plain, so
  // the row need not be scanned.
  const bool is_a_bias = left != hidden && right != hidden && (left != 0 || right != 0);
  if (!is_a_bias) {
    first = p.capacity, end = 0;
    _Pragma("unroll 8") for (int key = threadIdx.x % WARP; key < p.capacity; key += WARP) {
      const f64 added = addend(key);
      if (added != hidden) first = min(first, key), end = key + 1;
      unchanged += added == 0;
    }
    first = across_lanes(first, WARP, [](int a, int b) { return min(a, b); });
    end = across_lanes(end, WARP, [](int a, int b) { return max(a, b); });
    unchanged = sum_across_lanes(unchanged, WARP);
  }
  if (threadIdx.x % WARP == 0)
    store_vector(p.ranges + 4 * number, Vector<i32, 4>{{first, end, unchanged >= end - first}});
}
