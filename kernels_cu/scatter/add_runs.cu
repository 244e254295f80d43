// Adds values that are sorted by their row, in a fixed order. A thread takes one column of CHUNK of
// them. Its first and last run may go on in a neighbour, so their sums are left to the next launch.

using Target = Config::Target;
using Total = Config::Total;
constexpr int CHUNK = Config::CHUNK;

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  i64 chunk = i64(blockIdx.x) * Config::THREADS + threadIdx.x;
  const i64 column = peel(chunk, p.columns), first = chunk * CHUNK;
  if (first >= p.count) return;
  const int count = lesser<i64>(p.count - first, CHUNK);
  Config::Row rows[CHUNK];
  Total sums[CHUNK];
  UNROLL for (int i = 0; i < CHUNK; ++i) {
    const i64 at = first + lesser(i, count - 1), place = Config::HAS_PLACES ? p.places[at] : at;
    const auto value = p.values[place * p.value_stride + column * p.value_column_stride];
    rows[i] = p.rows[at];
    sums[i] = i < count ? cast<Total>(value) : Total(0);
  }
  UNROLL for (int i = 1; i < CHUNK; ++i)
    if (rows[i] == rows[i - 1]) sums[i] = op::add(sums[i - 1], sums[i]);

  const auto ends_run = [&](int i) { return i == CHUNK - 1 || rows[i] != rows[(i + 1) % CHUNK]; };
  const auto is_finished = [&](int i) {
    const bool is_inside = rows[i] != rows[0] && i < CHUNK - 1;
    return ends_run(i) && (Config::IS_LAST || is_inside) && rows[i] < p.extent;
  };
  const auto at = [&](int i) { return p.target + rows[i] * p.stride + column * p.column_stride; };
  Total of_first = 0;
  UNROLL for (int i = 0; i < CHUNK; ++i) {
    if (i < CHUNK - 1 && ends_run(i) && rows[i] == rows[0]) of_first = sums[i];
    if (is_finished(i)) sums[i] = op::add(cast<Total>(*at(i)), sums[i]);
  }
  UNROLL for (int i = 0; i < CHUNK; ++i)
    if (is_finished(i)) *at(i) = cast<Target>(sums[i]);
  if constexpr (!Config::IS_LAST) {
    p.left_sums[2 * chunk * p.columns + column] = of_first;
    p.left_sums[(2 * chunk + 1) * p.columns + column] = sums[CHUNK - 1];
    if (column == 0) p.left_rows[2 * chunk] = rows[0], p.left_rows[2 * chunk + 1] = rows[CHUNK - 1];
  }
}
