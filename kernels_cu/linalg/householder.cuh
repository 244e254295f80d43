// Householder QR of one matrix by one block, in LAPACK's compact form.
//
// The matrix is held column by column, in shared memory if it fits. A team of LANES neighbouring
// lanes works on one column at a time. Reflector k is I - tau[k] v vᵀ, where v has zeros above row
// k, a 1 there, and below that the elements that column k keeps under the diagonal.
#pragma once
#include "common/across_lanes.cuh"
#include "linalg/matrix.cuh"
#include "ptx/shared_memory.cuh"

constexpr int LANES = Config::LANES;

DEVICE int team_number() { return threadIdx.x / LANES; }
DEVICE int team_count() { return blockDim.x / LANES; }
DEVICE int lane_in_team() { return threadIdx.x % LANES; }

DEVICE Real largest_in_team(Real value) {
  return across_lanes(value, LANES, [](Real a, Real b) { return fmax(a, b); });
}

// Calls `work(index, exists)` for the indices from `first` to `end`, each in one team. Shuffles
// need whole warps, so the teams of a warp that have no index left call it too, without `exists`.
template <class Work> DEVICE void for_each_in_teams(int first, int end, Work work) {
  const int in_warp = team_number() % (WARP / LANES);
  for (int index = first + team_number(); index - in_warp < end; index += team_count())
    work(index < end ? index : end - 1, index < end);
}

// Hands out the block's working memory. What does not fit in shared memory goes to `spill`, in
// global memory, so a kernel takes its busiest arrays first.
struct Workspace {
  Real *shared, *spill;
  i64 room;

  DEVICE explicit Workspace(const Parameters& p)
      : shared(reinterpret_cast<Real*>(dynamic_shared())),
        spill(p.spill + blockIdx.x * p.spill_per_block), room(p.shared_elements) {}

  DEVICE Real* take(i64 count) {
    count = ceil_div<i64>(count, VECTOR) * VECTOR;
    if (Config::SPILLS && count > room) return (spill += count) - count;
    room -= count;
    return (shared += count) - count;
  }
};

struct Columns {
  Real* data;
  int rows, count, pitch;

  // An odd number of vectors in each column spreads the elements of a row over the banks.
  DEVICE Columns(Workspace& workspace, int rows, int count)
      : rows(rows), count(count), pitch((ceil_div(rows, VECTOR) | 1) * VECTOR) {
    data = workspace.take(i64(pitch) * count);
  }
  DEVICE Real* operator[](int column) const { return data + column * pitch; }

  // Calls `visit(row, column)` for each element, with the block's threads along the rows.
  template <class Visit> DEVICE void for_each(Visit visit) const {
    for (u32 place = threadIdx.x; place < u32(rows * count); place += blockDim.x)
      visit(place / count, place % count);
  }

  // Sets each element to `element_at(row, column)`, and the padding to zero.
  template <class ElementAt> DEVICE void fill(ElementAt element_at) const {
    for (u32 place = threadIdx.x; place < u32(pitch * count); place += blockDim.x)
      data[place] = place % pitch < rows ? element_at(place % pitch, place / pitch) : 0;
  }
};

// Applies reflector k to the column `x`. Only a team that `exists` reads or writes anything.
DEVICE void reflect(const Columns& a, const Real* taus, int k, Real* x, bool exists) {
  const Real* const v = a[k];
  const int first = k + lane_in_team(), end = exists ? a.rows : 0;
  Real sum = 0;
  for (int i = first; i < end; i += LANES) sum = fma(i == k ? 1 : v[i], x[i], sum);
  const Real amount = sum_across_lanes(sum, LANES) * taus[k];
  for (int i = first; i < end; i += LANES) x[i] = fma(-amount, i == k ? 1 : v[i], x[i]);
  __syncwarp();
}

// Turns column k into reflector k and the diagonal element of R. Only a team that `is_chosen` does.
DEVICE void make_reflector(const Columns& a, Real* taus, int k, bool is_chosen) {
  Real* const x = a[k];
  const int first = k + 1 + lane_in_team(), end = is_chosen ? a.rows : 0;
  const Real top = is_chosen ? x[k] : 0;
  // The squares are of scaled elements, since those of the elements themselves could overflow.
  Real largest = fabs(top), squares = 0;
  bool has_nonzero = false;
  for (int i = first; i < end; i += LANES)
    largest = fmax(largest, fabs(x[i])), has_nonzero |= x[i] != 0;
  largest = largest_in_team(largest);
  const Divisor by_largest = Divisor::of(largest);
  for (int i = first; i < end; i += LANES) {
    const Real scaled = by_largest.divide(x[i]);
    squares = fma(scaled, scaled, squares);
  }
  squares = sum_across_lanes(squares, LANES);
  const bool reflects = sum_across_lanes(int(has_nonzero), LANES) > 0;
  __syncwarp();  // all lanes have read the top element
  if (!is_chosen) return;

  // The sign of the new diagonal element is the one that avoids cancellation.
  const Real scaled_top = by_largest.divide(top);
  const Real diagonal = -copysign(sqrt(fma(scaled_top, scaled_top, squares)), top);
  const Divisor by_v_top = Divisor::of(scaled_top - diagonal);
  if (reflects)
    for (int i = first; i < end; i += LANES) x[i] = by_v_top.divide(by_largest.divide(x[i]));
  if (lane_in_team() == 0) {
    taus[k] = reflects ? (diagonal - scaled_top) / diagonal : 0;
    x[k] = reflects ? diagonal * largest : top;
  }
}

// Leaves R on and above the diagonal, and the reflectors below. The team that updates the next
// column goes on to make its reflector, so each step needs only one barrier.
DEVICE void factor_qr(const Columns& a, Real* taus) {
  const int steps = min(a.rows, a.count);
  __syncthreads();
  NO_UNROLL for (int k = -1; k < steps; ++k) {
    if (k >= 0)
      for_each_in_teams(k + 1, a.count, [&](int column, bool exists) {
        reflect(a, taus, k, a[column], exists);
      });
    if (threadIdx.x < WARP && k + 1 < steps) make_reflector(a, taus, k + 1, team_number() == 0);
    __syncthreads();
  }
}

// Computes the first `count` columns of Q B, and calls `store(row, column, value)` for each
// element. `element_of_b(row, column)` gives B. If B is diagonal, the later reflectors leave a
// column as it is, and are skipped. `buffers` has a column for each team.
template <class ElementOfB, class Store>
DEVICE void multiply_by_q(const Columns& a, const Real* taus, const Columns& buffers, int count,
                          bool b_is_diagonal, ElementOfB element_of_b, Store store) {
  Real* const x = buffers[team_number()];
  const int last = min(a.rows, a.count) - 1;
  for_each_in_teams(0, count, [&](int column, bool exists) {
    for (int i = lane_in_team(); i < a.rows; i += LANES) x[i] = element_of_b(i, column);
    __syncwarp();
    const int last_in_warp = __shfl_sync(ALL_LANES, column, WARP - 1);
    for (int k = b_is_diagonal ? min(last, last_in_warp) : last; k >= 0; --k)
      reflect(a, taus, k, x, exists);
    if (exists)
      for (int i = lane_in_team(); i < a.rows; i += LANES) store(i, column, x[i]);
  });
}
