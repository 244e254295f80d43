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

// The condition always holds. It keeps the compiler from putting the divisions that find the tile
// after the wait, where they would cost half a microsecond.
DEVICE void await_previous_kernel(const Work& work) {
  if ((work.row | work.column | work.result_batch | work.k_begin) >= 0) await_previous_kernel();
}

DEVICE Work work_of_layer(u32 layer, const Sizes& s) {
  const u32 pair = layer / u32(s.splits), split = layer - pair * u32(s.splits);
  const int product = Config::PRODUCTS == 1 ? 0 : pair / u32(s.batch);
  const int batch = pair - product * u32(s.batch);
  const i64 k_begin = split * s.k_per_split, k_end = lesser(k_begin + s.k_per_split, s.k);
  return {product, batch, int(batch * s.splits + split), 0, 0, int(k_begin), int(k_end)};
}

// Numbers the tiles down bands of rows, so that those running together share operands in L2.
// Every other band goes backwards, and so starts on the part of B that is still there.
// A tall, narrow result goes row by row instead: neighbours then share A, which is the larger.
template <int TILE_M, int TILE_N> struct Tiling {
  u32 down, across, count;

  DEVICE Tiling(const Sizes& s)
      : down(ceil_div<u32>(s.m, TILE_M)), across(ceil_div<u32>(s.n, TILE_N)),
        count(down * across * u32(s.splits * s.batch * Config::PRODUCTS)) {}

  DEVICE Work work(u32 number, const Sizes& s) const {
    const u32 layer = number / (down * across), tile = number - layer * down * across;
    const u32 full_height = across <= 8 && across < down ? 1 : 2048 / TILE_M;
    const u32 band = tile / (full_height * across), in_band = tile - band * full_height * across;
    const u32 height = lesser(full_height, down - band * full_height), column = in_band / height;
    Work result = work_of_layer(layer, s);
    result.row = (band * full_height + in_band - column * height) * TILE_M;
    result.column = (band % 2 ? across - 1 - column : column) * TILE_N;
    return result;
  }
};
