// What the product kernels share. Each computes A times B transposed, for the `batch` pairs of each
// of its horizontally fused `products`. It hands the sums to that product's `formula`, the
// generated epilogue, which does the fused element-wise work and stores the results.
// ops/gemm/emitter.py declares the parameters, and ops/gemm/__init__.py explains the terms.
//
// If SWAPS_AB, the host has swapped A and B, so the kernel's rows are the result's columns. With
// split-K, the formula only stores partial results, and gemm/finish.cu adds them.
#pragma once
#include "common/formula.cuh"

using Element = Config::Element;
using Sum = Wide<Element>;

template <class Operand> DEVICE auto* row_of(const Operand& operand, i64 batch, i64 number) {
  return operand.data + batch * operand.batch_stride + number * operand.row_stride;
}

// A work item: one tile of one product, over one part of K. With split-K each part has a matrix of
// partial results to itself, so `result_batch` differs from `batch`.
struct Work {
  int product, batch, result_batch, row, column, k_begin, k_end;

  DEVICE Point<3> point(int row_in_tile, int column_in_tile) const {
    const int i = row + row_in_tile, j = column + column_in_tile;
    return {{result_batch, Config::SWAPS_AB ? j : i, Config::SWAPS_AB ? i : j}};
  }
};

// Waits for the previous kernel. The condition always holds, but it makes the compiler work out the
// tile before the wait, while that kernel still runs.
DEVICE void await_previous_kernel(const Work& work) {
  if ((work.row | work.column | work.result_batch | work.k_begin) >= 0) await_previous_kernel();
}

// A layer is all the tiles of one matrix and one part of K. This gives the first tile of a layer.
DEVICE Work work_of_layer(u32 layer, const Sizes& s) {
  const u32 split = peel_by(layer, s.splits);
  const u32 batch = Config::PRODUCTS == 1 ? layer : peel_by(layer, s.batch);
  const u32 k_begin = split * u32(s.k_per_split);
  const u32 k_end = lesser(k_begin + u32(s.k_per_split), u32(s.k));
  const int product = Config::PRODUCTS == 1 ? 0 : layer;
  return {product, int(batch), int(batch * u32(s.splits[0]) + split), 0, 0, int(k_begin),
          int(k_end)};
}

// Finds a tile from its number, in the order that ops/gemm/tile_order.py describes. Every other
// band goes backwards, and so starts on the part of B that is still in L2.
// DIVIDES uses real divisions rather than precomputed multipliers. That is slower, but keeps a
// kernel that is short of registers from spilling.
template <int TILE_M, int TILE_N, bool DIVIDES = false, class P>
DEVICE Work tile_at(u32 number, const P& p) {
  const auto take = [](u32& index, const i64 (&divisor)[3]) {
    if (!DIVIDES) return peel_by(index, divisor);
    const u32 whole = index;
    index /= u32(divisor[0]);
    return whole - index * u32(divisor[0]);
  };
  u32 band = take(number, p.order.per_layer);
  u32 column = take(band, p.order.per_band);
  const u32 row = band < u32(p.order.whole_bands) ? take(column, p.order.height)
                                                  : take(column, p.order.last_height);
  Work work = work_of_layer(number, p.sizes);
  work.row = (band * u32(p.order.height[0]) + row) * TILE_M;
  work.column = (band % 2 ? u32(p.order.across) - 1 - column : column) * TILE_N;
  return work;
}
