// The launch before a scaled product. It writes a RowSummary for each row of its float32 operands.
// If an operand's job `packs`, it also scales each row by a power of two, and writes it as two
// float16 pieces in the layout of pack.cu. A `team` of threads shares each row.
#include "common/across_lanes.cuh"
#include "gemm/row_summary.cuh"
#include "gemm/runs.cuh"

constexpr int THREADS = Config::THREADS, AT_ONCE = Config::RUNS_AT_ONCE;

// If `is_apart`, a team's threads are not neighbours, so shared memory first regroups their totals.
DEVICE RowTotals add_across_team(RowTotals totals, int team, int row, int member, bool is_apart) {
  const auto add = [](RowTotals a, RowTotals b) { return a + b; };
  if (!is_apart) return across_lanes(totals, team, add);
  __shared__ RowTotals parts[THREADS], of_row[THREADS];
  parts[row * team + member] = totals;
  __syncthreads();
  totals = across_lanes(parts[threadIdx.x], team, add);
  if (threadIdx.x % team == 0) of_row[threadIdx.x / team] = totals;
  __syncthreads();
  return of_row[row];
}

DEVICE void store_pieces(const Job& job, i64 batch, i64 row, int k, Run values, f32 scale) {
  UNROLL for (f32& value : values.values) value *= scale;
  UNROLL for (int piece = 0; piece < 2; ++piece) {
    f16* to = job.to + ((batch * 2 + piece) * job.rows + row) * job.pitch + k;
    store_vector(reinterpret_cast<u32*>(to), take_run_pieces<f16>(values));
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, Config::BLOCKS_PER_SM)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  let_next_kernel_start();
  const Job& job = job_of_block(p);
  // Find this thread's row. Neighbouring threads must read neighbouring memory, so for an MN-major
  // operand they take different rows.
  const u32 team = job.team, rows = THREADS / team;
  const int row_in_block = job.is_mn_major ? threadIdx.x % rows : threadIdx.x / team;
  const int member = job.is_mn_major ? threadIdx.x / rows : threadIdx.x % team;
  i64 batch = (blockIdx.x - job.first_block) * rows + row_in_block;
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

  // The first pass summarises the row.
  RowTotals totals = {};
  NO_UNROLL for (int round = 0; round < rounds; ++round) {
    load(round);
    UNROLL for (const Run& run : held) UNROLL for (f32 value : run.values) totals.add(value);
  }
  const RowSummary summary =
      add_across_team(totals, team, row_in_block, member, job.is_mn_major).summary(job.k);
  if (batch >= job.batch) return;
  if (member == 0) reinterpret_cast<RowSummary*>(job.summaries)[batch * job.rows + row] = summary;
  if (!job.packs) return;

  // The second pass scales and splits it. It goes backwards, since the last round is still in
  // registers.
  NO_UNROLL for (int round = rounds - 1;; load(--round)) {
    UNROLL for (int i = 0; i < AT_ONCE; ++i)
      if (k_of(round, i) < job.pitch)
        store_pieces(job, batch, row, k_of(round, i), held[i], scale_for(summary.exponent));
    if (round == 0) return;
  }
}
