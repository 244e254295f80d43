// Adds values that are sorted by their row, in a fixed order. A thread takes WIDTH columns of CHUNK
// of them. Its first and last run may go on in a neighbour, so their sums are left to the next
// launch. It goes through its chunk in batches, whose loads are all in flight together.
#include "common/vector.cuh"

using Target = Config::Target;
using Total = Config::Total;
using Row = Config::Row;
constexpr int CHUNK = Config::CHUNK, WIDTH = Config::WIDTH, BATCH = 8;

// The batch that begins at `first`. Past the end of the list, its last entry repeats.
template <class T> DEVICE Vector<T, BATCH> batch_at(const T* list, i64 first, i64 count) {
  if (first + BATCH <= count) return load_vector<BATCH>(list + first);
  Vector<T, BATCH> loaded;
  UNROLL for (int i = 0; i < BATCH; ++i) loaded[i] = list[lesser<i64>(first + i, count - 1)];
  return loaded;
}

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  i64 chunk = i64(blockIdx.x) * Config::THREADS + threadIdx.x;
  const i64 column = peel(chunk, p.columns / WIDTH) * WIDTH, first = chunk * CHUNK;
  if (first >= p.count) return;
  const int count = lesser<i64>(p.count - first, CHUNK);
  const auto* own_values = p.values + column * p.value_column_stride;
  Target* own_target = p.target + column * p.column_stride;
  const Row first_row = p.rows[first];
  Row last_row = first_row;
  Vector<Total, WIDTH> sum, of_first;
  UNROLL for (int c = 0; c < WIDTH; ++c) sum[c] = of_first[c] = Total(0);

  NO_UNROLL for (int start = 0; start < CHUNK; start += BATCH) {
    const auto rows = batch_at(p.rows, first + start, p.count);
    const Row next_row = p.rows[first + lesser(start + BATCH, count - 1)];
    Vector<u32, BATCH> places;
    if constexpr (Config::HAS_PLACES) places = batch_at(p.places, first + start, p.count);
    decltype(load_vector<WIDTH>(own_values)) values[BATCH];
    UNROLL for (int i = 0; i < BATCH; ++i) {
      const i64 place = Config::HAS_PLACES ? places[i] : first + lesser(start + i, count - 1);
      values[i] = load_vector<WIDTH>(own_values + place * p.value_stride);
    }

    const auto ends_chunk = [&](int i) { return i == BATCH - 1 && start == CHUNK - BATCH; };
    const auto ends_run = [&](int i) {
      return ends_chunk(i) || rows[i] != (i == BATCH - 1 ? next_row : rows[(i + 1) % BATCH]);
    };
    const auto is_finished = [&](int i) {
      const bool is_inside = rows[i] != first_row && !ends_chunk(i);
      return ends_run(i) && (Config::IS_LAST || is_inside) && rows[i] < p.extent;
    };
    Vector<Target, WIDTH> old[BATCH] = {};
    UNROLL for (int i = 0; i < BATCH; ++i)
      if (is_finished(i)) old[i] = load_vector<WIDTH>(own_target + rows[i] * p.stride);

    UNROLL for (int i = 0; i < BATCH; ++i) {
      const bool continues_run = start + i > 0 && rows[i] == last_row;
      const bool ends_first_run = ends_run(i) && !ends_chunk(i) && rows[i] == first_row;
      Vector<Target, WIDTH> updated;
      UNROLL for (int c = 0; c < WIDTH; ++c) {
        const Total value = start + i < count ? cast<Total>(values[i][c]) : Total(0);
        sum[c] = continues_run ? op::add(sum[c], value) : value;
        if (ends_first_run) of_first[c] = sum[c];
        updated[c] = cast<Target>(op::add(cast<Total>(old[i][c]), sum[c]));
      }
      if (is_finished(i)) store_vector(own_target + rows[i] * p.stride, updated);
      last_row = rows[i];
    }
  }
  if constexpr (!Config::IS_LAST) {
    Total* left = p.left_sums + 2 * chunk * p.columns + column;
    store_vector(left, of_first);
    store_vector(left + p.columns, sum);
    if (column == 0) p.left_rows[2 * chunk] = first_row, p.left_rows[2 * chunk + 1] = last_row;
  }
}
