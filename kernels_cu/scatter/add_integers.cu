// Adds integers with atomics, whose order does not show. A small target is first summed by each
// block in shared memory.
#include "ptx/shared_memory.cuh"

using Word = Either<sizeof(Config::Target) == 8, u64, u32>;
constexpr int THREADS = Config::THREADS, AT_ONCE = 8;

// Shared memory adds only 32 bits at a time at full speed.
DEVICE void add_in_halves(u32* halves, Word value) {
  const u32 low = value, old = atomicAdd(halves, low);
  if (const u32 high = u32(u64(value) >> 32) + (old + low < old)) atomicAdd(halves + 1, high);
}

extern "C" __global__ void __launch_bounds__(THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  u32* halves = reinterpret_cast<u32*>(dynamic_shared());
  const auto add = [&](i64 row, i64 column, Word value) {
    atomicAdd(reinterpret_cast<Word*>(p.target + row * p.stride + column * p.column_stride), value);
  };
  if constexpr (Config::IS_SMALL) {
    for (int i = threadIdx.x; i < 2 * p.extent; i += THREADS) halves[i] = 0;
    __syncthreads();
  }
  const i64 apart = i64(gridDim.x) * THREADS, size = p.count * p.columns;
  for (i64 first = blockIdx.x * THREADS + threadIdx.x; first < size; first += AT_ONCE * apart) {
    i64 rows[AT_ONCE], columns[AT_ONCE];
    Word values[AT_ONCE];
    UNROLL for (int i = 0; i < AT_ONCE; ++i) {
      i64 place = lesser(first + i * apart, size - 1);
      columns[i] = Config::HAS_COLUMNS ? peel(place, p.columns) : 0;
      rows[i] = p.rows[place];
      values[i] = p.values[place * p.value_stride + columns[i] * p.value_column_stride];
    }
    UNROLL for (int i = 0; i < AT_ONCE; ++i) {
      if (first + i * apart >= size || rows[i] >= p.extent) continue;
      if constexpr (Config::IS_SMALL) add_in_halves(halves + 2 * rows[i], values[i]);
      else add(rows[i], columns[i], values[i]);
    }
  }
  if constexpr (Config::IS_SMALL) {
    __syncthreads();
    for (int row = threadIdx.x; row < p.extent; row += THREADS)
      if (const Word sum = u64(halves[2 * row + 1]) << 32 | halves[2 * row]) add(row, 0, sum);
  }
}
