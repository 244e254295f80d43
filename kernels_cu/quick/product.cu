// A small product of any sizes and strides, in plain FMA. It compiles in a fraction of the time
// that a tensor-core kernel takes, and at these sizes either one runs in a few microseconds.
//
// A block computes a tile of 32 x 32 results. Each of its four teams of 64 threads takes a quarter
// of every step along K, in which a thread accumulates 4 x 4 results. The teams' sums are added
// through shared memory at the end. With split-K the blocks store partial tiles. A second launch of
// this same kernel, in which `merged_splits` is their number, adds those up.

using Element = Config::Element;
using Real = Wide<Element>;
constexpr int THREADS = 256, SIDE = 32, STEP = 64, TEAMS = 4, SQUARE = 4;
constexpr int PITCH = SIDE + SQUARE, LOADS = SIDE * STEP / THREADS;
using Row = Vector<Real, SQUARE>;

// Copies one thread's share of an operand's tiles, through registers, to shared memory. A tile is
// stored there as [k][row].
struct Loader {
  const Element* from;
  i64 item_stride;
  int row, k, rows_left;
  Element values[LOADS];

  // `strides` are along the batch, the rows and K. For coalesced loads, neighbouring threads lie
  // along K if that is contiguous, and along the rows otherwise.
  DEVICE Loader(const Element* data, const i64 (&strides)[3], int batch, int first_row, int rows,
                int first_k) {
    const bool along_k = strides[2] == 1;
    const int thread = threadIdx.x;
    // Along K a warp takes 8 values of each of 4 rows, which spreads it over all the banks.
    row = along_k ? thread / 8 : thread % SIDE;
    k = along_k ? thread % 8 : thread / SIDE;
    rows_left = rows - first_row - row;
    from = data + batch * strides[0] + i64(first_row + row) * strides[1] + (first_k + k) * strides[2];
    item_stride = 8 * strides[2];
  }

  DEVICE void load(int k_left) {
    UNROLL for (int i = 0; i < LOADS; ++i)
      values[i] = rows_left > 0 && k + 8 * i < k_left ? from[i * item_stride] : Element{};
    from += LOADS * item_stride;
  }

  DEVICE void store(Real* tile) const {
    UNROLL for (int i = 0; i < LOADS; ++i) tile[(k + 8 * i) * PITCH + row] = widen(values[i]);
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, 2)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  __shared__ Row memory[2 * STEP * PITCH / SQUARE];
  Real *a_tile = reinterpret_cast<Real*>(memory), *b_tile = a_tile + STEP * PITCH;
  const auto& sizes = p.sizes;
  const int m = sizes.m, n = sizes.n, thread = threadIdx.x;
  i64 block = blockIdx.x;
  const int split = peel(block, sizes.splits);
  const i64 tile = block;
  const int first_column = peel(block, ceil_div(n, SIDE)) * SIDE;
  const int first_row = peel(block, ceil_div(m, SIDE)) * SIDE, batch = block;
  Real* partials = reinterpret_cast<Real*>(p.partials);

  Real totals[SIDE * SIDE / THREADS] = {};
  if (sizes.merged_splits) {
    for (int part = 0; part < int(sizes.merged_splits); ++part)
      UNROLL for (int i = 0; i < SIDE * SIDE / THREADS; ++i)
        totals[i] += partials[(tile * sizes.merged_splits + part) * SIDE * SIDE + i * THREADS + thread];
  } else {
    const int first_k = split * int(sizes.k_per_split), team = thread / 64;
    const int my_row = thread % 64 / 8 * SQUARE, my_column = thread % 8 * SQUARE;
    int k_left = lesser<int>(sizes.k - first_k, sizes.k_per_split);
    Loader a(p.a + sizes.first[0], sizes.a_strides, batch, first_row, m, first_k);
    Loader b(p.b + sizes.first[1], sizes.b_strides, batch, first_column, n, first_k);
    Real sums[SQUARE][SQUARE] = {};
    a.load(k_left);
    b.load(k_left);
    NO_UNROLL while (k_left > 0) {
      a.store(a_tile);
      b.store(b_tile);
      __syncthreads();
      // The next step's loads are in flight while this one multiplies.
      k_left -= STEP;
      a.load(k_left);
      b.load(k_left);
      UNROLL for (int turn = 0; turn < STEP / TEAMS; ++turn) {
        const int k = turn * TEAMS + team;
        const Row left = load_vector<SQUARE>(a_tile + k * PITCH + my_row);
        const Row right = load_vector<SQUARE>(b_tile + k * PITCH + my_column);
        UNROLL for (int i = 0; i < SQUARE; ++i)
          UNROLL for (int j = 0; j < SQUARE; ++j) sums[i][j] = fma(left[i], right[j], sums[i][j]);
      }
      __syncthreads();
    }

    // Add the four teams' sums, reusing the shared memory that held the operands.
    UNROLL for (int i = 0; i < SQUARE; ++i)
      UNROLL for (int j = 0; j < SQUARE; ++j)
        a_tile[(team * SIDE + my_row + i) * SIDE + my_column + j] = sums[i][j];
    __syncthreads();
    UNROLL for (int other = 0; other < TEAMS; ++other)
      UNROLL for (int i = 0; i < SIDE * SIDE / THREADS; ++i)
        totals[i] += a_tile[other * SIDE * SIDE + i * THREADS + thread];
  }

  UNROLL for (int i = 0; i < SIDE * SIDE / THREADS; ++i) {
    const int place = i * THREADS + thread;
    const int row = first_row + place / SIDE, column = first_column + place % SIDE;
    const i64* strides = sizes.result_strides;
    if (sizes.splits > 1) partials[i64(blockIdx.x) * SIDE * SIDE + place] = totals[i];
    else if (row < m && column < n)
      p.result[sizes.first[2] + batch * strides[0] + row * strides[1] + column * strides[2]] =
          cast<Config::Result>(totals[i]);
  }
}
