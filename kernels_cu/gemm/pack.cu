// Copies operands of any layout to [batch, piece, row, K] in 16 bits, with aligned rows. Float32 is
// split into pieces, and 16-bit floats are only copied. Each thread takes eight values of K.
// Rows are padded with zeros up to their pitch, since TMA is slow on a box that crosses an edge.
#include "gemm/runs.cuh"

constexpr int TILE_RUNS = Config::THREADS / WARP;

template <class T> DEVICE void store_pieces(u16* to, i64 piece_stride, Vector<T, RUN>& values) {
  if constexpr (is_half<T>) {
    store_vector(reinterpret_cast<T*>(to), values);
  } else {
    magnify<Config::PIECES>(values);
    UNROLL for (int piece = 0; piece < Config::PIECES; ++piece)
      store_vector(reinterpret_cast<u32*>(to + piece * piece_stride),
                   take_run_pieces<bf16>(values));
  }
}

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  const Job& job = job_of_block(p);

  i64 batch = blockIdx.x - job.first_block, row, k;
  Run values;
  if (job.is_mn_major) {
    // Transpose through shared memory: the block reads a tile along the rows, and writes it along
    // K.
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
    k = peel(batch, job.pitch / RUN) * RUN;
    row = peel(batch, job.rows);
    values = load_run(job, batch, row, k);
  }
  if (batch >= job.batch || row >= job.rows || k >= job.pitch) return;
  const i64 line = batch * Config::PIECES * job.rows + row;
  u16* to = reinterpret_cast<u16*>(job.to) + line * job.pitch + k;
  store_pieces(to, job.rows * job.pitch, values);
}
