// What the product kernels share. Each computes A times B transposed, for the `batch` pairs of each
// of its horizontally fused `products`, and hands the result to that product's formula.
// ops/gemm/job.py declares their parameters.
//
// If SWAPS_AB, the host has swapped A and B, so the kernel's rows are the result's columns.
// With split-K, the formula only stores partial results, and gemm/finish.cu adds them.
#pragma once
#include "common/formula.cuh"

using Element = Config::Element;
using Sum = Wide<Element>;

template <class Operand> DEVICE auto* row_of(const Operand& operand, i64 batch, i64 number) {
  return operand.data + batch * operand.batch_stride + number * operand.row_stride;
}

// One tile of one split of one product.
struct Work {
  int product, batch, result_batch, row, column, k_begin, k_end;

  DEVICE Point<3> point(int row_in_tile, int column_in_tile) const {
    const int i = row + row_in_tile, j = column + column_in_tile;
    return {{result_batch, Config::SWAPS_AB ? j : i, Config::SWAPS_AB ? i : j}};
  }
};

// The condition always holds. It keeps the compiler from putting the arithmetic that finds the
// tile after the wait.
DEVICE void await_previous_kernel(const Work& work) {
  if ((work.row | work.column | work.result_batch | work.k_begin) >= 0) await_previous_kernel();
}

DEVICE Work work_of_layer(u32 layer, const Sizes& s) {
  const u32 split = peel_by(layer, s.splits);
  const u32 batch = Config::PRODUCTS == 1 ? layer : peel_by(layer, s.batch);
  const u32 k_begin = split * u32(s.k_per_split);
  const u32 k_end = lesser(k_begin + u32(s.k_per_split), u32(s.k));
  const int product = Config::PRODUCTS == 1 ? 0 : layer;
  return {product, int(batch), int(batch * u32(s.splits[0]) + split), 0, 0, int(k_begin),
          int(k_end)};
}

// In the order of ops/gemm/tile_order.py. Every other band goes backwards, and so starts on the
// part of B that is still in L2.
// With DIVIDES it is slower, but a kernel that is short of registers does not spill.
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
