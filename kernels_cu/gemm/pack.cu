// Rewrites operands of any layout as [batch, piece, row, K] in 16 bits, with aligned rows.
// Float32 is split into pieces; 16-bit floats are copied. Each thread takes eight values of K.
#include "tile/pieces.cuh"

using Element = Config::Element;
constexpr int RUN = 8, TILE_RUNS = Config::THREADS / WARP;
using Run = Vector<Element, RUN>;

template <class T> DEVICE void store_piece(u16* to, Vector<T, RUN>& values) {
  if constexpr (is_half<T>) {
    store_vector(reinterpret_cast<T*>(to), values);
  } else {
    Vector<u32, RUN / 2> pairs;
    UNROLL for (int i = 0; i < RUN / 2; ++i)
      pairs[i] = take_pieces(values[2 * i], values[2 * i + 1]);
    store_vector(reinterpret_cast<u32*>(to), pairs);
  }
}

DEVICE Run load_run(const Job& job, i64 batch, i64 row, i64 k) {
  Run values = {};
  if (batch >= job.batch || row >= job.rows) return values;
  const Element* from = job.data + batch * job.batch_stride + row * job.row_stride;
  if (job.in_vectors && k + RUN <= job.k) return load_vector<RUN>(from + k);
  UNROLL for (int i = 0; i < RUN; ++i)
    if (k + i < job.k) values[i] = from[(k + i) * job.k_stride];
  return values;
}

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  int number = 0;
  UNROLL for (int i = 1; i < Config::JOBS; ++i) number += blockIdx.x >= p.jobs[i].first_block;
  const Job& job = p.jobs[number];

  i64 batch = blockIdx.x - job.first_block, row, k;
  Run values;
  if (job.is_mn_major) {
    // Rows are neighbours in memory. A block reads a tile along them, and writes it along K.
    __shared__ Run tile[WARP][TILE_RUNS + 1];
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    row = peel(batch, ceil_div<i64>(job.rows, WARP)) * WARP;
    k = peel(batch, ceil_div<i64>(job.k, TILE_RUNS * RUN)) * (TILE_RUNS * RUN);
    store_vector(tile[lane][warp].values, load_run(job, batch, row + lane, k + warp * RUN));
    __syncthreads();
    values = load_vector<RUN>(tile[threadIdx.x / TILE_RUNS][threadIdx.x % TILE_RUNS].values);
    row += threadIdx.x / TILE_RUNS;
    k += threadIdx.x % TILE_RUNS * RUN;
  } else {
    batch = batch * Config::THREADS + threadIdx.x;
    k = peel(batch, ceil_div<i64>(job.k, RUN)) * RUN;
    row = peel(batch, job.rows);
    values = load_run(job, batch, row, k);
  }
  if (batch >= job.batch || row >= job.rows || k >= job.k) return;
  const i64 line = batch * Config::PIECES * job.rows + row;
  u16* to = reinterpret_cast<u16*>(job.to) + line * job.pitch + k;
  UNROLL for (int piece = 0; piece < Config::PIECES; ++piece)
    store_piece(to + piece * job.rows * job.pitch, values);
}
