// TMA needs aligned lines. The producers copy any other float32 operand element by element, into
// the layout that TMA would give it. A warp takes every fourth line, and its lanes neighbouring
// elements.
#pragma once
#include "gemm/hopper/ring.cuh"
#include "ptx/async_copy.cuh"

template <class T, bool MN_MAJOR>
DEVICE void gather(u8* tile, const Input& input, const Work& work, int row, int rows, int k) {
  const u32 lane = threadIdx.x % WARP, first_line = threadIdx.x / WARP % PRODUCER_WARPS;
  const u32 my_place = T::place_in_line(first_line, lane);
  const i64 line_stride = MN_MAJOR ? input.k_stride : input.row_stride;
  const int lines_left = (MN_MAJOR ? work.k_end - k : rows - row) - first_line;
  UNROLL for (int box = 0; box < T::BOXES; ++box) {
    const int along = (MN_MAJOR ? row : k) + box * WARP + lane;
    const int bytes = along < (MN_MAJOR ? rows : work.k_end) ? sizeof(f32) : 0;
    const Element* from = row_of(input, work.batch, MN_MAJOR ? along : row + first_line) +
                          (MN_MAJOR ? k + first_line : along) * input.k_stride;
    _Pragma("unroll 4") for (int lines = 0; lines < T::LINES; lines += 8) {
      UNROLL for (int i = 0; i < 8; i += PRODUCER_WARPS, from += PRODUCER_WARPS * line_stride) {
        const u32 move = T::place_in_line(i, box * WARP);
        auto* to = T::moved(tile + lines * T::LINE_BYTES, my_place, move);
        copy_async<4>(reinterpret_cast<u8*>(to), from, lines + i < lines_left ? bytes : 0);
      }
    }
  }
}
