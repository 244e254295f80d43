// Square tiles of a matrix in shared memory, and sums of their products in registers.
#pragma once
#include "linalg/matrix.cuh"
#include "ptx/mma.cuh"

constexpr int TILE = Config::TILE;
constexpr int PANEL = 16;  // the columns of a tile that one pair of warps sums
static_assert(Config::THREADS == 4 * TILE);

// The padding puts neighbouring rows in different banks.
using SharedTile = Element[TILE][TILE + 4];

DEVICE SharedTile* shared_tiles() { return reinterpret_cast<SharedTile*>(dynamic_shared()); }

// How many of `count` rows or columns lie in the tile with this number.
DEVICE int extent_in_tile(i64 count, i64 tile) {
  return int(lesser<i64>(count - tile * TILE, TILE));
}

// The elements of a tile that this thread moves: every fourth one along a row or along a column.
// Neighbouring lanes take neighbours in global memory, whichever way the matrix is stored.
struct TileWalk {
  static constexpr int STEPS = TILE / 4;
  bool along_row;
  int row, column;

  DEVICE explicit TileWalk(bool is_column_major) : along_row(is_column_major) {
    const int thread = threadIdx.x;
    row = along_row ? thread / WARP * 8 + thread % 8 : thread / TILE;
    column = along_row ? thread % WARP / 8 : thread % TILE;
  }

  // Calls `visit(step, address)` for each of them that lies within `rows` and `columns`.
  template <class T, class Visit>
  DEVICE void in_global(Matrix<T> matrix, int rows, int columns, Visit visit) const {
    const int room =
        row >= rows || column >= columns ? 0 : along_row ? columns - column : rows - row;
    const i64 stride = 4 * (along_row ? matrix.column_stride : matrix.row_stride);
    T* address = &matrix(row, column);
    UNROLL for (int step = 0; step < STEPS; ++step, address += stride)
      if (4 * step < room) visit(step, address);
  }

  // Calls `visit(step, row, column)` for all of them. Each branch has constant offsets.
  template <class Visit> DEVICE void in_shared(Visit visit) const {
    if (along_row)
      UNROLL for (int step = 0; step < STEPS; ++step) visit(step, row, column + 4 * step);
    else
      UNROLL for (int step = 0; step < STEPS; ++step) visit(step, row + 4 * step, column);
  }
};

// A tile on its way from global to shared memory. Loading and storing are apart, so that the loads
// of several tiles can be in flight together. What lies past `rows` or `columns` is zero.
struct LoadedTile {
  TileWalk walk;
  Element values[TileWalk::STEPS] = {};

  template <class T>
  DEVICE LoadedTile(Matrix<T> from, int rows, int columns) : walk(from.is_column_major()) {
    walk.in_global(from, rows, columns, [&](int step, T* address) { values[step] = *address; });
  }
  DEVICE void store(SharedTile& to) const {
    walk.in_shared([&](int step, int row, int column) { to[row][column] = values[step]; });
  }
};

// Writes `value_at(row, column)` to each element of a tile in global memory.
template <class ValueAt>
DEVICE void write_tile(Matrix<Element> to, int rows, int columns, ValueAt value_at) {
  const TileWalk walk(to.is_column_major());
  Element values[TileWalk::STEPS];
  walk.in_shared([&](int step, int row, int column) { values[step] = value_at(row, column); });
  walk.in_global(to, rows, columns, [&](int step, Element* address) { *address = values[step]; });
}

// This thread's part of a tile of sums. A warp has half the rows of one panel, and shares them out
// among its lanes as the tensor cores do (ptx/mma.cuh).
//
// The sums start from zero and are subtracted from the matrix once, at the end. Subtracting each
// product by itself would round at the size of a large diagonal element every time.
struct TileSums {
  static constexpr int ROWS = TILE / 16, COLUMNS = 4;
  Element sums[ROWS][COLUMNS] = {};

  DEVICE static int panel() { return threadIdx.x / (2 * WARP); }
  DEVICE static int row(int i) {
    return threadIdx.x / WARP % 2 * (TILE / 2) + threadIdx.x % WARP / 4 + 8 * i;
  }
  DEVICE static int column(int j) {
    return panel() * PANEL + j / 2 * 8 + threadIdx.x % 4 * 2 + j % 2;
  }

  // Adds the product of `a` and the transpose of `b`, over their columns from `first` to `end`,
  // which are multiples of 8. It is summed apart first, which keeps a long sum accurate.
  // A kernel that CONJUGATES takes the conjugate transpose.
  DEVICE void add_product(const SharedTile& a, const SharedTile& b, int first, int end) {
    TileSums part;
    if constexpr (Config::USES_MMA) part.multiply_on_tensor_cores(a, b, first, end);
    else part.multiply(a, b, first, end);
    UNROLL for (int i = 0; i < ROWS; ++i)
      UNROLL for (int j = 0; j < COLUMNS; ++j) sums[i][j] += part.sums[i][j];
  }

  DEVICE void subtract_from(SharedTile& tile) const {
    UNROLL for (int i = 0; i < ROWS; ++i)
      UNROLL for (int j = 0; j < COLUMNS; ++j) {
        Element& element = tile[row(i)][column(j)];
        element = element - sums[i][j];
      }
  }

 private:
  DEVICE void multiply(const SharedTile& a, const SharedTile& b, int first, int end) {
    _Pragma("unroll 2") for (int k = first; k < end; k += VECTOR) {
      Vector<Element, VECTOR> left[ROWS], right[COLUMNS];
      UNROLL for (int i = 0; i < ROWS; ++i) left[i] = load_vector<VECTOR>(&a[row(i)][k]);
      UNROLL for (int j = 0; j < COLUMNS; ++j) right[j] = load_vector<VECTOR>(&b[column(j)][k]);
      UNROLL for (int e = 0; e < VECTOR; ++e)
        UNROLL for (int i = 0; i < ROWS; ++i)
          UNROLL for (int j = 0; j < COLUMNS; ++j)
            sums[i][j] = fma(left[i][e], conjugate_if<Config::CONJUGATES>(right[j][e]), sums[i][j]);
    }
  }

  // For float64. It is a template so that it is not compiled for float32.
  template <class Tile>
  DEVICE void multiply_on_tensor_cores(const Tile& a, const Tile& b, int first, int end) {
    const int group = threadIdx.x % WARP / 4, in_group = threadIdx.x % 4;
    f64 results[ROWS / 2][2][4] = {};
    _Pragma("unroll 2") for (int k = first + in_group; k < end; k += 8) {
      UNROLL for (int i = 0; i < ROWS / 2; ++i) {
        const int upper = row(2 * i), lower = row(2 * i + 1);
        const f64 left[] = {a[upper][k], a[lower][k], a[upper][k + 4], a[lower][k + 4]};
        UNROLL for (int j = 0; j < 2; ++j) {
          const int b_row = panel() * PANEL + 8 * j + group;
          const f64 right[] = {b[b_row][k], b[b_row][k + 4]};
          mma<2>(results[i][j], left, right);
        }
      }
    }
    UNROLL for (int i = 0; i < ROWS; ++i)
      UNROLL for (int j = 0; j < COLUMNS; ++j)
        sums[i][j] = results[i / 2][j / 2][i % 2 * 2 + j % 2];
  }
};
