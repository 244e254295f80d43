// A stage of gemm/tiled.cu, which is one step of K of an operand in shared memory, and the code
// that fills it. The 16-byte chunks of each line are swizzled, so that no access has bank
// conflicts.
#pragma once
#include "gemm/problem.cuh"
#include "ptx/async_copy.cuh"

using Stored = Config::Stored;
constexpr int ROW_BYTES = Config::ROW_BYTES, STEP_K = ROW_BYTES / sizeof(Stored);
constexpr int THREADS = Config::WARPS_M * Config::WARPS_N * WARP;

enum { VECTORS_ALONG_K, ELEMENTS_ALONG_K, ELEMENTS_ALONG_ROWS, VECTORS_ALONG_ROWS };

template <int ROWS, int LOAD> struct Stage {
  static constexpr int BYTES = Config::PIECES * ROWS * ROW_BYTES;
  u8* memory;

  // The address of `byte` in row `row + below`. The swizzle repeats every eight rows, so `below`, a
  // constant multiple of eight, becomes a constant offset.
  DEVICE u8* at(int piece, u32 row, int below, int byte) const {
    const u32 key = ROW_BYTES == 128 ? row % 4 * 2 + row / 4 % 2 : row / 2 % 4;
    return memory + (row * ROW_BYTES + (byte ^ key * 16)) + (piece * ROWS + below) * ROW_BYTES;
  }
};

// An MN-major float64 operand stays MN-major in shared memory, since its core reads single
// elements.
template <int ROWS> struct Stage<ROWS, VECTORS_ALONG_ROWS> {
  static constexpr int BYTES = ROWS * ROW_BYTES, LINE_BYTES = ROWS * sizeof(Stored);
  u8* memory;

  DEVICE u8* at(int, u32 row, int below, u32 byte) const {
    const u32 k = byte / sizeof(Stored), along = (row + below % 16) * sizeof(Stored);
    return memory + (k * LINE_BYTES + (along ^ k % 4 * 32)) + below / 16 * 16 * sizeof(Stored);
  }
};

// One thread's part in filling a stage. What lies beyond the operand's edges becomes zeros.
template <int ROWS, int LOAD> struct Loader {
  static constexpr int RUN = LOAD == VECTORS_ALONG_K ? 16 / sizeof(Stored) : 1;
  static constexpr int PER_ROW = STEP_K / RUN, ROWS_APART = THREADS / PER_ROW;
  static constexpr int TOGETHER = LOAD == ELEMENTS_ALONG_ROWS ? lesser(ROWS_APART, 8) : 1;
  static_assert(THREADS % PER_ROW == 0 && ROWS % ROWS_APART == 0);
  const Source& source;
  const Stored* next;
  int my_row, my_k, rows_left, k_left;

  DEVICE Loader(const Source& from, const Work& work, int first_row, int rows) : source(from) {
    my_row = threadIdx.x % TOGETHER + threadIdx.x / (TOGETHER * PER_ROW) * TOGETHER;
    my_k = threadIdx.x / TOGETHER % PER_ROW * RUN;
    next = row_of(from, work.batch, first_row + my_row) +
           (work.k_begin + my_k) * from.k_stride;
    rows_left = rows - first_row - my_row;
    k_left = work.k_end - work.k_begin - my_k;
  }

  DEVICE void fill(Stage<ROWS, LOAD> stage) {
    const int bytes = max(0, min(k_left, RUN)) * sizeof(Stored);
    const Stored* from = next;
    UNROLL for (int row = 0; row < ROWS;
                row += ROWS_APART, from += ROWS_APART * source.row_stride) {
      UNROLL for (int piece = 0; piece < Config::PIECES; ++piece) {
        u8* to = stage.at(piece, my_row + row % 8, row / 8 * 8, my_k * sizeof(Stored));
        copy_async<RUN * sizeof(Stored)>(to, from + piece * source.piece_stride,
                                         row < rows_left ? bytes : 0);
      }
    }
    next += LOAD == VECTORS_ALONG_K ? STEP_K : STEP_K * source.k_stride;
    k_left -= STEP_K;
  }
};

template <int ROWS> struct Loader<ROWS, VECTORS_ALONG_ROWS> {
  static constexpr int RUN = 16 / sizeof(Stored), PER_LINE = ROWS / RUN;
  static constexpr int LINES_APART = THREADS / PER_LINE;
  static_assert(THREADS % PER_LINE == 0 && STEP_K % LINES_APART == 0);
  const Source& source;
  const Stored* next;
  int my_row, my_k, bytes, k_left;

  DEVICE Loader(const Source& from, const Work& work, int first_row, int rows) : source(from) {
    my_row = threadIdx.x % PER_LINE * RUN;
    my_k = threadIdx.x / PER_LINE;
    next = row_of(from, work.batch, first_row + my_row);
    next += (work.k_begin + my_k) * from.k_stride;
    bytes = max(0, min(rows - first_row - my_row, RUN)) * sizeof(Stored);
    k_left = work.k_end - work.k_begin - my_k;
  }

  DEVICE void fill(Stage<ROWS, VECTORS_ALONG_ROWS> stage) {
    UNROLL for (int k = 0; k < STEP_K; k += LINES_APART) {
      u8* to = stage.at(0, my_row, 0, (my_k + k) * sizeof(Stored));
      copy_async<16>(to, next, k < k_left ? bytes : 0);
      next += LINES_APART * source.k_stride;
    }
    k_left -= STEP_K;
  }
};
