// Rewrites operands of any layout as [batch, piece, row, K] in 16 bits, with aligned rows.
// Float32 is split into pieces; 16-bit floats are copied. Each thread takes eight values of K.
#include "gemm/pieces.cuh"

using Element = Config::Element;
constexpr int RUN = 8, ROWS_TOGETHER = 16;

struct Job {
  const Element* from;
  i64 batch_stride, row_stride, k_stride;
  u16* to;
  i64 batch, rows, k, pitch, first_block, in_vectors, is_turned;
};

struct Parameters { Job jobs[Config::JOBS]; };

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

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  let_next_kernel_start();
  int number = 0;
  UNROLL for (int i = 1; i < Config::JOBS; ++i) number += blockIdx.x >= p.jobs[i].first_block;
  const Job& job = p.jobs[number];

  // If rows are neighbours in memory, neighbouring threads take neighbouring rows.
  const int together = job.is_turned ? ROWS_TOGETHER : 1;
  i64 item = (blockIdx.x - job.first_block) * Config::THREADS + threadIdx.x;
  i64 row = item & (together - 1);
  if (job.is_turned) item /= ROWS_TOGETHER;
  const i64 k = peel(item, ceil_div<i64>(job.k, RUN)) * RUN;
  row += peel(item, job.is_turned ? ceil_div<i64>(job.rows, ROWS_TOGETHER) : job.rows) * together;
  const i64 batch = item;
  await_previous_kernel();
  if (batch >= job.batch || row >= job.rows) return;

  const Element* from =
      job.from + batch * job.batch_stride + row * job.row_stride + k * job.k_stride;
  Vector<Element, RUN> values = {};
  if (job.in_vectors && k + RUN <= job.k) {
    values = load_vector<RUN>(from);
  } else {
    UNROLL for (int i = 0; i < RUN; ++i)
      if (k + i < job.k) values[i] = from[i * job.k_stride];
  }
  UNROLL for (int piece = 0; piece < Config::PIECES; ++piece)
    store_piece(job.to + ((batch * Config::PIECES + piece) * job.rows + row) * job.pitch + k,
                values);
}
