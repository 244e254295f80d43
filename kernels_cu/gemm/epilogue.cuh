// The epilogue of the tiled products. A warp takes a subtile of 16 x 32 accumulators at a time, and
// passes it through shared memory, which turns the tensor cores' layout into rows of the result.
// With REPAIRS it recomputes sums that are not finite. Then it runs the formula, which stores them.
#pragma once
#include "common/across_lanes.cuh"
#include "gemm/problem.cuh"
#include "gemm/row_summary.cuh"

constexpr int SUBTILE_ROWS = 16, SUBTILE_COLUMNS = 32;
constexpr int SUBTILE_SIZE = SUBTILE_ROWS * SUBTILE_COLUMNS;
constexpr int SUBTILE_ACCUMULATORS = SUBTILE_SIZE / WARP;

// With EVEN_ROWS_FIRST, lane group g holds row 0, 2, 4, 6, 1, 3, 5 or 7 rather than row g.
template <bool EVEN_ROWS_FIRST> DEVICE int row_of_lane(int lane) {
  return EVEN_ROWS_FIRST ? (lane / 2 & 6) + lane / 16 : lane / 4;
}

template <class Operand> DEVICE RowSummary summary_of(const Operand& rows, int batch, int row) {
  return reinterpret_cast<const RowSummary*>(row_of(rows, batch, 0))[u32(row)];
}

// Whether a NaN in the row of A or of B makes this result NaN, so that it needs no repair. Only the
// scaled route has the row summaries that tell.
template <class P> DEVICE bool is_known_nan(const P& product, int batch, int row, int column) {
  if constexpr (requires { product.a_summaries; })
    return (summary_of(product.a_summaries, batch, row).exponent == NAN_EXPONENT) |
           (summary_of(product.b_summaries, batch, column).exponent == NAN_EXPONENT);
  else return false;
}

template <bool EVEN_ROWS_FIRST> struct EpilogueSubtile {
  Sum* accumulators;
  const Product& product;
  const Sizes& sizes;

  // Groups of four columns are permuted by row, so that no access has bank conflicts.
  DEVICE Sum* at(int row, int column) const {
    const int key = EVEN_ROWS_FIRST ? row % 8 : row % 4 * 2 + row % 2;
    return accumulators + row * SUBTILE_COLUMNS + (column ^ key * 4);
  }

  // Runs the epilogue on those of a warp's DOWN x ACROSS subtiles that `is_mine` picks. `row` and
  // `column` are the first one's position in the tile. The loop is not unrolled, so the formula's
  // code appears once. Only the moves out of the registers, which need constant indices, are
  // repeated.
  template <int DOWN, int ACROSS, class Pick>
  DEVICE void finish_all(const Sum* mine, const Work& tile, int row, int column,
                         Pick is_mine) const {
    NO_UNROLL for (int number = 0; number < DOWN * ACROSS; ++number) {
      Work work = tile;
      work.row += row + number / ACROSS * SUBTILE_ROWS;
      work.column += column + number % ACROSS * SUBTILE_COLUMNS;
      if (!is_mine(number) || work.row >= sizes.m || work.column >= sizes.n) continue;
      bool is_finite = true;
      __syncwarp();
      UNROLL for (int i = 0; i < DOWN * ACROSS; ++i)
        if (i == number) is_finite = write(mine + i * SUBTILE_ACCUMULATORS);
      __syncwarp();
      if constexpr (Config::REPAIRS)
        if (__any_sync(ALL_LANES, !is_finite)) repair(work);
      run_formula(work);
    }
  }

  // Writes this lane's accumulators to shared memory, and returns whether they are all finite.
  // (Zero times a value is zero unless that value is Inf or NaN.)
  DEVICE bool write(const Sum* mine) const {
    const int lane = threadIdx.x % WARP;
    Sum zero_if_finite = 0;
    UNROLL for (int i = 0; i < SUBTILE_ACCUMULATORS; i += 2) {
      Sum* pair = at(row_of_lane<EVEN_ROWS_FIRST>(lane) + i % 4 * 4, i / 4 * 8 + lane % 4 * 2);
      store_vector(pair, Vector<Sum, 2>{{mine[i], mine[i + 1]}});
      zero_if_finite = fma(mine[i], Sum(0), fma(mine[i + 1], Sum(0), zero_if_finite));
    }
    return zero_if_finite == 0;
  }

  // Splitting turns Inf into NaN, and magnified values or sums may overflow. So the warp recomputes
  // each sum that is not finite from the operands, in plain FMA. If it meets a NaN in an operand,
  // that whole row or column of results is rightly NaN, and needs no more repair.
  DEVICE void repair(const Work& work) const {
    const int lane = threadIdx.x % WARP;
    u32 doubtful = 0;  // a bit for each row of this lane's column
    _Pragma("unroll 4") for (int row = 0; row < SUBTILE_ROWS; ++row) {
      const int i = work.row + row, j = work.column + lane;
      const bool is_nan = is_known_nan(product, work.batch, lesser<int>(i, sizes.m - 1),
                                       lesser<int>(j, sizes.n - 1));
      doubtful |= (i < sizes.m && j < sizes.n && !is_nan && !isfinite(*at(row, lane))) << row;
    }
    NO_UNROLL while (const u32 columns = __ballot_sync(ALL_LANES, doubtful)) {
      const int column = __ffs(columns) - 1;
      const int row = __ffs(__shfl_sync(ALL_LANES, doubtful, column)) - 1;
      const Element* a = row_of(product.a, work.batch, work.row + row);
      const Element* b = row_of(product.b, work.batch, work.column + column);
      Sum sum = 0, left = 0, right = 0;
      NO_UNROLL for (int first = work.k_begin; first < work.k_end; first += WARP) {
        if (const int k = first + lane; k < work.k_end) {
          left = widen(a[k * product.a.k_stride]), right = widen(b[k * product.b.k_stride]);
          sum = fma(left, right, sum);
        }
        if (__any_sync(ALL_LANES, sum != sum)) break;
      }
      sum = sum_across_lanes(sum, WARP);
      if (lane == column) *at(row, column) = sum;
      if (__any_sync(ALL_LANES, left != left) || lane == column) doubtful &= ~(1 << row);
      if (__any_sync(ALL_LANES, right != right) && lane == column) doubtful = 0;
    }
    __syncwarp();
  }

  // Reads the subtile back in vectors along the result's rows, and runs the formula on them.
  DEVICE void run_formula(const Work& work) const {
    constexpr int W = Config::WIDTH, VECTORS = SUBTILE_ACCUMULATORS / W;
    constexpr int INPUT_BYTES = sizeof(Formula::Inputs<W>);
    constexpr int AT_ONCE = lesser(VECTORS, INPUT_BYTES <= 4 ? 16 : INPUT_BYTES <= 32 ? 4 : 1);
    constexpr int PER_LINE = (Config::SWAPS_AB ? SUBTILE_ROWS : SUBTILE_COLUMNS) / W;
    constexpr int LINES_APART = WARP / PER_LINE;

    // A line is a row of the result. This lane has one vector in every LINES_APART of them.
    const int lane = threadIdx.x % WARP, first_line = lane / PER_LINE, along = lane % PER_LINE * W;
    const Point<3> first =
        Config::SWAPS_AB ? work.point(along, first_line) : work.point(first_line, along);
    const int lines = Config::SWAPS_AB ? sizes.n : sizes.m,
              length = Config::SWAPS_AB ? sizes.m : sizes.n;
    const int lines_left = int(first.index[2]) < length ? lines - int(first.index[1]) : 0;

    const auto run = [&](auto is_inside) {
      NO_UNROLL for (int done = 0; done < VECTORS * LINES_APART; done += AT_ONCE * LINES_APART) {
        const auto for_each_vector = [&](auto f) {
          Point<3> at = first;
          at.index[1] += done;
          UNROLL for (int i = 0; i < AT_ONCE; ++i, at.index[1] += LINES_APART) {
            if (!is_inside(done + i * LINES_APART)) break;
            f(i, at);
          }
        };
        Formula::Inputs<W> inputs[AT_ONCE];
        Vector<Sum, W> values[AT_ONCE];
        for_each_vector([&](int i, auto& at) { inputs[i] = product.formula.load<W>(at); });
        UNROLL for (int i = 0; i < AT_ONCE; ++i) {
          const int line = first_line + done + i * LINES_APART;
          values[i] = Config::SWAPS_AB ? read<W>(along, line) : read<W>(line, along);
        }
        for_each_vector(
            [&](int i, auto& at) { product.formula.apply<W>(at, inputs[i], values[i]); });
      }
    };
    // Misaligned rows take many short vectors, and a bounds test after each makes the next wait for
    // it. So subtiles that cross no edge get a copy of the loop without tests, unless registers are
    // short, as they are in the wide tiles of 16-bit floats.
    constexpr bool SKIPS_TESTS = W < 4 && INPUT_BYTES <= (is_half<Element> ? 2 : 32);
    if (SKIPS_TESTS && lines_left > (VECTORS - 1) * LINES_APART) run([](int) { return true; });
    else run([&](int line) { return line < lines_left; });
  }

  template <int W> DEVICE Vector<Sum, W> read(int row, int column) const {
    constexpr int RUN = Config::SWAPS_AB ? 1 : lesser(W, 4);
    Vector<Sum, W> result;
    UNROLL for (int i = 0; i < W; i += RUN)
      copy_vector<Sum, RUN>(&result[i],
                            Config::SWAPS_AB ? at(row + i, column) : at(row, column + i));
    return result;
  }
};
