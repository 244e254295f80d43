// Sorts short rows. Each thread counts the elements of its row that go before its own.
#include "sort/keys.cuh"

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  __shared__ Key keys[Config::THREADS];
  const u32 length = p.length, rows = Config::THREADS / length;
  const u32 team = threadIdx.x / length, place = threadIdx.x % length;
  const i64 row = i64(blockIdx.x) * rows + team;
  const bool exists = team < rows && row < p.rows;
  const Element value = exists ? p.source[row * p.source_stride + place] : Element{};
  const Key key = keys[threadIdx.x] = key_of(value);
  __syncthreads();
  if (!exists) return;
  const Key* others = keys + team * length;
  u32 rank = 0;
  _Pragma("unroll 8") for (u32 i = 0; i < length; ++i)
    rank += (others[i] < key) | ((others[i] == key) & (i < place));
  if constexpr (Config::GIVES_VALUES) p.values[row * length + rank] = value;
  if constexpr (Config::GIVES_PLACES) p.places[row * length + rank] = place;
}
