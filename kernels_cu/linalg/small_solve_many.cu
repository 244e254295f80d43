// Solves a small system for many right-hand sides, as an inverse needs. A team takes LANES of them.
//
// The team first factorises its matrix in shared memory, with a lane for each row. Each lane then
// substitutes for one right-hand side, which it keeps in registers. All lanes read the same element
// of the factors at a time, and load and store neighbouring elements of b and of the result.
// The arithmetic is that of small_solve.cu, which is quicker for a few right-hand sides.
#include "linalg/team.cuh"

using Chunk = Vector<Real, VECTOR>;
constexpr int CHUNKS = (N + VECTOR - 1) / VECTOR;

// L and U share the place of the matrix. Rows never move: `pivot_rows` says where each one is.
struct Factors {
  Chunk rows[N][CHUNKS | 1];  // an odd length puts the lanes' rows in different banks
  Divisor pivots[N];
  int pivot_rows[N];

  DEVICE Real& at(int row, int column) { return rows[row][column / VECTOR][column % VECTOR]; }
};

// Copies the matrix so that neighbouring lanes read neighbouring elements, and pads it with zeros.
DEVICE void load(Factors& factors, const Team& team, Matrix<const Real> a) {
  if (team.row >= N) return;
  const bool by_columns = a.is_column_major();
  const Real* first = by_columns ? &a(team.row, 0) : &a(0, team.row);
  const i64 stride = by_columns ? a.column_stride : a.row_stride;
  Real values[N];
  UNROLL for (int i = 0; i < N; ++i) values[i] = first[i * stride];
  if (by_columns) UNROLL for (int i = 0; i < N; ++i) factors.at(team.row, i) = values[i];
  else UNROLL for (int i = 0; i < N; ++i) factors.at(i, team.row) = values[i];
  UNROLL for (int j = N; j < CHUNKS * VECTOR; ++j) factors.at(team.row, j) = 0;
}

// Subtracts `factor` times the pivot's row from the columns after k, and stores it in column k.
// Without FMA, rows in a simple ratio more often cancel exactly, and show as singular.
DEVICE void eliminate(Chunk* own, const Chunk* pivot_row, int k, Real factor) {
  const int first = k / VECTOR, place = k % VECTOR;
  Chunk values = load_vector<VECTOR>(own[first].values);
  Chunk above = load_vector<VECTOR>(pivot_row[first].values);
  UNROLL for (int j = 0; j < VECTOR; ++j)
    values[j] = j < place ? values[j] : j == place ? factor : values[j] - factor * above[j];
  store_vector(own[first].values, values);
  NO_UNROLL for (int chunk = first + 1; chunk < CHUNKS; ++chunk) {
    values = load_vector<VECTOR>(own[chunk].values);
    above = load_vector<VECTOR>(pivot_row[chunk].values);
    UNROLL for (int j = 0; j < VECTOR; ++j) values[j] -= factor * above[j];
    store_vector(own[chunk].values, values);
  }
}

// Gaussian elimination with partial pivoting. It returns whether a pivot is zero.
DEVICE bool factorise(Factors& factors, const Team& team) {
  bool is_left = team.row < N, is_singular = false;
  NO_UNROLL for (int k = 0; k < N; ++k) {
    const Real candidate = is_left ? factors.at(team.row, k) : 0;
    const int best = team.pivot_row(candidate, is_left);
    const Real pivot = team.from(best, candidate);
    const Divisor by_pivot = Divisor::of(pivot);
    is_singular |= pivot == 0;
    if (team.row == best) factors.pivots[k] = by_pivot, factors.pivot_rows[k] = best;
    is_left &= team.row != best;
    if (is_left && pivot != 0)
      eliminate(factors.rows[team.row], factors.rows[best], k, by_pivot.divide(candidate));
    __syncwarp();
  }
  return is_singular;
}

// Turns a right-hand side, in the order of the pivots, into the solution.
DEVICE void substitute(const Factors& factors, Real (&x)[N]) {
  // What is to be subtracted is summed apart, for four steps at a time. A large element is then
  // rounded less often, and one that shrinks as it is eliminated still has small sums.
  UNROLL for (int i = 1; i < N; ++i) {
    const Chunk* row = factors.rows[factors.pivot_rows[i]];
    Chunk lower;
    Real sum = 0;
    UNROLL for (int k = 0; k < i; ++k) {
      if (k % VECTOR == 0) lower = load_vector<VECTOR>(row[k / VECTOR].values);
      sum = fma(lower[k % VECTOR], x[k], sum);
      if (k % 4 == 3 || k == i - 1) x[i] -= sum, sum = 0;
    }
  }
  UNROLL for (int i = N - 1; i >= 0; --i) {
    const Chunk* row = factors.rows[factors.pivot_rows[i]];
    Chunk upper;
    Real sum = 0;
    UNROLL for (int k = N - 1; k > i; --k) {
      if (k == N - 1 || k % VECTOR == VECTOR - 1)
        upper = load_vector<VECTOR>(row[k / VECTOR].values);
      sum = fma(upper[k % VECTOR], x[k], sum);
    }
    x[i] = factors.pivots[i].divide(x[i] - sum);
  }
}

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  __shared__ Factors of_team[Config::THREADS / LANES];
  begin_kernel();
  const Team team;
  Factors& factors = of_team[threadIdx.x / LANES];
  // A lane with no work of its own repeats the last matrix or column, and stores nothing.
  i64 matrix = lesser(team.number, p.teams - 1);
  const i64 column = peel(matrix, p.teams_per_matrix) * LANES + team.row;
  const bool exists = team.number < p.teams && column < p.columns;

  load(factors, team, matrix_of(p.a, p.a_strides, matrix));
  __syncwarp();
  if (factorise(factors, team) && exists && column == 0) report(p.failure, matrix, SINGULAR);

  const auto b = matrix_of(p.b, p.b_strides, matrix).from(0, lesser(column, p.columns - 1));
  Real x[N];
  UNROLL for (int i = 0; i < N; ++i) x[i] = b(factors.pivot_rows[i], 0);
  substitute(factors, x);
  if (!exists) return;
  UNROLL for (int i = 0; i < N; ++i) p.result[(matrix * N + i) * p.columns + column] = x[i];
}
