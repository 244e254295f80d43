// The launch before a scaled product. It writes a RowSummary for each row of its float32 operands.
// If an operand's job `packs`, it also scales each row by a power of two, and writes it as two
// float16 pieces in the layout of pack.cu.
//
// A row's scale is known only once all of it has been read. So a first pass summarises the row, and
// a second one scales and splits it. The second goes backwards, since the last round of loads is
// still in registers. Most rows take one round, and are then read only once.
#include "common/across_lanes.cuh"
#include "gemm/row_summary.cuh"
#include "gemm/runs.cuh"
#include "ptx/cluster.cuh"

constexpr int THREADS = Config::THREADS, AT_ONCE = Config::RUNS_AT_ONCE;

DEVICE void store_pieces(const Job& job, i64 batch, i64 row, int k, Run values, f32 scale) {
  UNROLL for (int piece = 0; piece < 2; ++piece) {
    if (piece == 0 || Config::MAGNIFIES_SECOND)
      UNROLL for (f32& value : values.values) value *= piece == 0 ? scale : SECOND_MAGNIFICATION;
    f16* to = job.to + ((batch * 2 + piece) * job.rows + row) * job.pitch + k;
    store_vector(reinterpret_cast<u32*>(to), take_run_pieces<f16>(values));
  }
}

DEVICE void store_summary(const Job& job, i64 batch, i64 row, RowSummary summary) {
  reinterpret_cast<RowSummary*>(job.summaries)[batch * job.rows + row] = summary;
}

// A `team` of neighbouring threads shares each row, and each holds AT_ONCE runs of it.
DEVICE void scale_k_major(const Job& job) {
  const u32 team = job.team, member = threadIdx.x % team;
  i64 batch = (blockIdx.x - job.first_block) * (THREADS / team) + threadIdx.x / team;
  const i64 row = peel(batch, job.rows);
  const int rounds = ceil_div<u32>(job.pitch, team * RUN * AT_ONCE);
  const auto k_of = [&](int round, int i) -> int {
    return ((round * AT_ONCE + i) * team + member) * RUN;
  };
  Run held[AT_ONCE];
  const auto load = [&](int round) {
    UNROLL for (int i = 0; i < AT_ONCE; ++i) held[i] = load_run(job, batch, row, k_of(round, i));
  };
  await_previous_kernel();

  RowTotals totals = {};
  NO_UNROLL for (int round = 0; round < rounds; ++round) {
    load(round);
    UNROLL for (const Run& run : held) UNROLL for (f32 value : run.values) totals.add(value);
  }
  const RowSummary summary = sum_across_lanes(totals, team).summary(job.k);
  if (batch >= job.batch) return;
  if (member == 0) store_summary(job, batch, row, summary);
  if (!job.packs) return;

  NO_UNROLL for (int round = rounds - 1;; load(--round)) {
    UNROLL for (int i = 0; i < AT_ONCE; ++i)
      if (k_of(round, i) < job.pitch)
        store_pieces(job, batch, row, k_of(round, i), held[i], scale_for(summary.exponent));
    if (round == 0) return;
  }
}

// Loads one run of each of AT_ONCE neighbouring rows, which start at `from`. Values past the
// operand's edges are zeros.
DEVICE void load_across_rows(Run (&held)[AT_ONCE], const Job& job, const f32* from, int rows_left,
                             int k) {
  const int values_left = job.k - k;
  from += k * job.k_stride;
  if (job.in_row_vectors && rows_left >= AT_ONCE && values_left >= RUN) {
    UNROLL for (int i = 0; i < RUN; ++i, from += job.k_stride) {
      const auto values = load_vector<AT_ONCE>(from);
      UNROLL for (int j = 0; j < AT_ONCE; ++j) held[j][i] = values[j];
    }
    return;
  }
  UNROLL for (int i = 0; i < RUN; ++i, from += job.k_stride)
    UNROLL for (int j = 0; j < AT_ONCE; ++j)
      held[j][i] = i < values_left && j < rows_left ? from[j * job.row_stride] : 0.0f;
}

// Adds up each row's totals over the threads of this block, and then over the job's `parts` blocks
// that share the row. Thread r gets those of the block's row r.
DEVICE RowTotals add_across_blocks(RowTotals (&totals)[AT_ONCE], int lanes_across, u32 parts) {
  __shared__ RowTotals of_warp[THREADS / WARP][Config::MOST_ROWS], of_block[Config::MOST_ROWS];
  const int lane = threadIdx.x % WARP, row = threadIdx.x;
  NO_UNROLL for (int distance = lanes_across; distance < WARP; distance *= 2)
    UNROLL for (RowTotals& own : totals) own = own + shuffle_xor(own, distance);
  if (lane < lanes_across)
    UNROLL for (int j = 0; j < AT_ONCE; ++j)
      of_warp[threadIdx.x / WARP][lane * AT_ONCE + j] = totals[j];
  __syncthreads();

  const bool has_row = row < lanes_across * AT_ONCE;
  RowTotals sum = {};
  if (has_row) UNROLL for (const auto& rows : of_warp) sum = sum + rows[row];
  if constexpr (Config::CLUSTER > 1) {
    if (parts == 1) return sum;
    if (has_row) of_block[row] = sum;
    sync_cluster();
    // Every block adds the parts in the same order, so all find the same scale.
    const u32 first = blockIdx.x % Config::CLUSTER / parts * parts;
    sum = {};
    UNROLL for (u32 part = 0; part < Config::CLUSTER; ++part)
      if (has_row && part < parts) sum = sum + *in_block(&of_block[row], first + part);
  }
  return sum;
}

// Here neighbouring rows are neighbours in memory. So a thread holds one run of each of AT_ONCE
// rows, which it loads as vectors across the rows. Few rows would leave most of the GPU idle, so
// `parts` blocks of one cluster share them, each with a `team` of threads along K.
DEVICE void scale_mn_major(const Job& job) {
  __shared__ f32 scales[Config::MOST_ROWS];
  const u32 team = job.team, parts = job.parts, block = blockIdx.x - job.first_block;
  const u32 lanes_across = THREADS / team, rows = lanes_across * AT_ONCE;
  const u32 row_in_block = threadIdx.x % lanes_across * AT_ONCE;
  const u32 member = block % parts * team + threadIdx.x / lanes_across;
  const u32 tiles = ceil_div<u32>(job.rows, rows), batch = block / parts / tiles;
  const u32 first_row = block / parts % tiles * rows, row = first_row + row_in_block;
  // The blocks that only fill up the last cluster have no rows.
  const int rows_left = batch < job.batch ? int(job.rows) - int(row) : 0;
  const f32* from = job.data + batch * job.batch_stride + row * job.row_stride;
  const int per_round = parts * team * RUN;
  int k = member * RUN;
  Run held[AT_ONCE];
  await_previous_kernel();

  RowTotals totals[AT_ONCE] = {};
  NO_UNROLL for (;; k += per_round) {
    load_across_rows(held, job, from, rows_left, k);
    UNROLL for (int j = 0; j < AT_ONCE; ++j)
      UNROLL for (f32 value : held[j].values) totals[j].add(value);
    if (k + per_round >= job.pitch) break;
  }
  const RowTotals sum = add_across_blocks(totals, lanes_across, parts);
  if (threadIdx.x < rows) {
    const RowSummary summary = sum.summary(job.k);
    scales[threadIdx.x] = scale_for(summary.exponent);
    if (block % parts == 0 && batch < job.batch && first_row + threadIdx.x < job.rows)
      store_summary(job, batch, first_row + threadIdx.x, summary);
  }
  __syncthreads();
  // A block's shared memory must outlast the other blocks' reads of it.
  const bool is_shared = Config::CLUSTER > 1 && parts > 1;
  if (is_shared) arrive_at_cluster();

  NO_UNROLL while (job.packs && k < job.pitch) {
    UNROLL for (int j = 0; j < AT_ONCE; ++j)
      if (j < rows_left) store_pieces(job, batch, row + j, k, held[j], scales[row_in_block + j]);
    if ((k -= per_round) < 0) break;
    load_across_rows(held, job, from, rows_left, k);
  }
  if (is_shared) await_cluster();
}

extern "C" __global__ void __launch_bounds__(THREADS, Config::BLOCKS_PER_SM) CLUSTER_ATTRIBUTE
KERNEL_NAME(const __grid_constant__ Parameters p) {
  let_next_kernel_start();
  const Job& job = job_of_block(p);
  if (Config::HAS_MN_MAJOR && job.is_mn_major) scale_mn_major(job);
  else scale_k_major(job);
}
