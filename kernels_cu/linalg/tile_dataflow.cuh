// Finds X with X Lᵀ = source, where L is lower triangular. That is a triangular solve if L is
// given, and a Cholesky factorisation if L is the top of X itself. The latter CONJUGATES: for
// complex matrices, each transpose here is then a conjugate transpose.
//
// Each block computes one tile of X, from the tiles to its left:
//
//   X[i, j] = (source[i, j] - the sum over k < j of X[i, k] L[j, k]ᵀ) L[j, j]⁻ᵀ
//
// All the tiles are in one launch, and a block waits for each operand only when it gets to it. So
// most of the sums are done by the time that the chain of diagonal tiles reaches them. The order of
// the additions is fixed, whatever the timing.
#pragma once
#include "linalg/tile_panels.cuh"
#include "ptx/release_acquire.cuh"

// How many tiles of one row of tiles are finished. They finish from left to right.
struct RowProgress {
  u64* counter;
  u64 seen = 0;

  // Only thread 0 waits, so a __syncthreads must follow.
  DEVICE void await(i64 tiles) {
    if (threadIdx.x == 0)
      while (seen < tiles) seen = load_acquire(counter);
  }
  DEVICE void announce(i64 tiles) {
    __syncthreads();
    if (threadIdx.x == 0) store_release(counter, tiles);
  }
};

// One block's tile. `progress` holds the ticket counter, and then a word for each row of tiles.
struct DataflowTile {
  i64 matrix, down, across;
  int rows, columns;
  SharedTile &tile = shared_tiles()[0], &left = shared_tiles()[1], &right = shared_tiles()[2];
  TileSums sums;

  // Tickets go to all the matrices of the batch in turn, so that a large batch seldom waits.
  // `locate` takes the tile's number within its matrix, and sets `down` and `across`.
  template <class Locate> DEVICE DataflowTile(const Parameters& p, Locate locate) {
    i64 number = p.progress ? take_ticket(p.progress) : blockIdx.x;
    matrix = peel(number, p.batch);
    locate(number, down, across);
    rows = extent_in_tile(p.rows, down), columns = extent_in_tile(p.columns, across);
    const auto source = matrix_of(p.source, p.source_strides, matrix);
    LoadedTile(source.from(down * TILE, across * TILE), rows, columns).store(tile);
  }

  DEVICE RowProgress progress_of(const Parameters& p, i64 row_of_tiles) const {
    return {p.progress + 1 + row_of_tiles * p.batch + matrix};
  }

  // Adds X[i, k] L[j, k]ᵀ to the sums. The caller has waited for both.
  template <class T> DEVICE void add_step(Matrix<Element> x, Matrix<T> triangle, i64 k) {
    __syncthreads();  // the wait is over, and the previous step has read its operands
    const LoadedTile of_x(x.from(down * TILE, k * TILE), rows, TILE);
    const LoadedTile of_triangle(triangle.from(across * TILE, k * TILE), columns, TILE);
    of_x.store(left), of_triangle.store(right);
    __syncthreads();
    sums.add_product(left, right, 0, TILE);
  }

  // Subtracts the sums and calls `finish(first column)`, for one panel after the other. Each
  // finished panel joins the sums of the later ones, times the rows of `triangle` beside them.
  template <class Finish> DEVICE void finish_panels(const SharedTile& triangle, Finish finish) {
    __syncthreads();
    NO_UNROLL for (int first = 0; first < columns; first += PANEL) {
      const int own_first = TileSums::panel() * PANEL;
      if (own_first == first) sums.subtract_from(tile);
      __syncthreads();
      finish(first);
      __syncthreads();
      if (own_first > first && own_first < columns)
        sums.add_product(tile, triangle, first, first + PANEL);
    }
  }

  // Loads L[j, j] into `right`, and its diagonal into `divisors`. A true result tells this thread
  // that it found a zero on that diagonal.
  template <class T> DEVICE bool load_triangle(Matrix<T> triangle, bool has_unit_diagonal) {
    const auto block = triangle.from(across * TILE, across * TILE);
    const LoadedTile loaded(block, columns, columns);
    const bool has_element = threadIdx.x < columns && !has_unit_diagonal;
    const Element element = has_element ? block(threadIdx.x, threadIdx.x) : 1;
    loaded.store(right);
    if (threadIdx.x < TILE) divisors()[threadIdx.x] = Divisor::of(element);
    return element == 0;
  }

  DEVICE void solve() {
    finish_panels(right, [&](int first) { solve_panel(tile, right, divisors(), first); });
  }

 private:
  DEVICE static Divisor* divisors() { return reinterpret_cast<Divisor*>(shared_tiles() + 3); }
};
