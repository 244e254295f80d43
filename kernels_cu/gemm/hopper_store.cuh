// A result with no fused work leaves through the copy engine, while the next tile is multiplied.
// Each warp has Config::STORE_BOXES boxes of 16 rows of 128 bytes, which it fills in turn.
#pragma once
#include "gemm/hopper_core.cuh"
#include "ptx/shared_memory.cuh"

constexpr int STORE_BOX_BYTES = PATCH_ROWS * 128, STORE_COLUMNS = 128 / sizeof(Element);

DEVICE bool all_finite(const f32 (&sums)[SUMS]) {
  f32 zero_if_finite[4] = {};
  UNROLL for (int i = 0; i < SUMS; ++i) zero_if_finite[i % 4] = fma(sums[i], 0.0f, zero_if_finite[i % 4]);
  const f32 all = zero_if_finite[0] + zero_if_finite[1] + zero_if_finite[2] + zero_if_finite[3];
  return !__any_sync(ALL_LANES, all != 0);
}

template <class T> DEVICE void store_pair(u8* to, f32 low, f32 high) {
  if constexpr (is_same<T, bf16>) *reinterpret_cast<u32*>(to) = to_bf16_pair(low, high);
  else store_vector(reinterpret_cast<T*>(to), Vector<T, 2>{{cast<T>(low), cast<T>(high)}});
}

DEVICE void await_free_boxes() {
  if (threadIdx.x % WARP == 0) await_store_reads<0>();
  __syncwarp();
}

template <int BOXES>
DEVICE void store_in_bulk(const f32 (&sums)[SUMS], u8* boxes, const TensorMap& map, const Work& work,
                          int warp_row) {
  constexpr int NEEDED = TILE_N / STORE_COLUMNS, PER_BOX = STORE_COLUMNS / 2;
  const int lane = threadIdx.x % WARP, row = row_of_lane<EVEN_ROWS_FIRST>(lane);
  UNROLL for (int first = 0; first < NEEDED; first += BOXES) {
    await_free_boxes();
    UNROLL for (int box = first; box < lesser(first + BOXES, NEEDED); ++box) {
      UNROLL for (int i = 0; i < PER_BOX; i += 2) {
        const int byte = (i / 4 * 8 + lane % 4 * 2) * int(sizeof(Element)) ^ row * 16;
        u8* to = boxes + (box - first) * STORE_BOX_BYTES + (row + i % 4 * 4) * 128 + byte;
        store_pair<Element>(to, sums[box * PER_BOX + i], sums[box * PER_BOX + i + 1]);
      }
    }
    publish_to_copy_engine();
    __syncwarp();
    if (lane == 0) {
      UNROLL for (int box = first; box < lesser(first + BOXES, NEEDED); ++box)
        store_box(map, shared_address(boxes) + (box - first) * STORE_BOX_BYTES,
                  work.column + box * STORE_COLUMNS, work.row + warp_row, work.batch);
      commit_stores();
    }
  }
}
