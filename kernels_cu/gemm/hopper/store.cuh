// Stores a result with little or no fused work through TMA, while the next tile is multiplied. Each
// warp has Config::STORE_BOXES boxes of 16 rows by 128 bytes in shared memory. It writes its
// results to them, and has TMA copy them out.
#pragma once
#include "gemm/hopper/core.cuh"
#include "ptx/shared_memory.cuh"

constexpr int STORE_BOX_BYTES = SUBTILE_ROWS * 128, STORE_COLUMNS = 128 / sizeof(Element);

DEVICE bool all_finite(const f32 (&accumulators)[ACCUMULATORS]) {
  f32 zero_if_finite[4] = {};
  UNROLL for (int i = 0; i < ACCUMULATORS; ++i)
    zero_if_finite[i % 4] = fma(accumulators[i], 0.0f, zero_if_finite[i % 4]);
  const f32 all = zero_if_finite[0] + zero_if_finite[1] + zero_if_finite[2] + zero_if_finite[3];
  return !__any_sync(ALL_LANES, all != 0);
}

// Float32 goes through gemm/epilogue.cuh instead if its sums need repair, or if fused work would
// cross an edge.
DEVICE bool suits_bulk_store(const f32 (&accumulators)[ACCUMULATORS], const Sizes& sizes,
                             const Work& work, int warp_row) {
  if constexpr (is_half<Element>) return true;
  const bool is_inside =
      work.row + warp_row + SUBTILE_ROWS <= sizes.m && work.column + TILE_N <= sizes.n;
  return all_finite(accumulators) && (Config::RESULT_IS_PLAIN || is_inside);
}

using Pair = Either<is_half<Element>, u32, Vector<f32, 2>>;

// Writes two neighbouring results to a swizzled box. With SWAPS_AB, which only float32 may use, the
// box is transposed: it has a line of 64 bytes for each of the kernel's columns.
template <class P> DEVICE void put(u8* box, int row, int below, int column, P pair) {
  if constexpr (Config::SWAPS_AB) {
    UNROLL for (int i = 0; i < 2; ++i) {
      const int byte = (row + below) * 4 ^ column / 2 % 4 * 16;
      *reinterpret_cast<f32*>(box + (column + i) * 64 + byte) = pair[i];
    }
  } else {
    const int byte = column * int(sizeof(Element)) ^ row * 16;
    *reinterpret_cast<P*>(box + (row + below) * 128 + byte) = pair;
  }
}

DEVICE void await_free_boxes() {
  if (threadIdx.x % WARP == 0) await_store_reads<0>();
  __syncwarp();
}

// Runs the formula on `count` accumulators from `first` on, in their registers, and leaves the
// results in `pairs`. With SWAPS_AB, a pair's two results are not neighbours in memory, so it takes
// them one at a time.
template <class Two, class P>
DEVICE void run_formula(Two (&pairs)[ACCUMULATORS / 2], const f32 (&accumulators)[ACCUMULATORS],
                        int first, int count, const P& p, const Work& work, int warp_row) {
  constexpr int W = Config::SWAPS_AB ? 1 : 2;
  constexpr int AT_ONCE = !is_half<Element> ? 32 : sizeof(Formula::Inputs<2>) <= 4 ? 16 : 8;
  const auto& formula = p.products[work.product].formula;
  const int lane = threadIdx.x % WARP, column = lane % 4 * 2;
  const int row = warp_row + row_of_lane<EVEN_ROWS_FIRST>(lane);
  [[maybe_unused]] const int last_row = p.sizes.m - 1, last_column = p.sizes.n - W;
  const auto point = [&](int i) {
    i64 y = i64(work.row + row) + i / 2 % 2 * 8, x = i64(work.column + column) + i / 4 * 8 + i % 2;
    // Past an edge, the formula reads the last row or column again. TMA drops those results.
    if constexpr (is_half<Element>) y = lesser<int>(y, last_row);
    if constexpr (Config::CLAMPS_COLUMNS) x = lesser<int>(x, last_column);
    return Point<3>{{work.batch, Config::SWAPS_AB ? x : y, Config::SWAPS_AB ? y : x}};
  };
  UNROLL for (int begin = first; begin < first + count; begin += AT_ONCE) {
    const int end = lesser(begin + AT_ONCE, first + count);
    Formula::Inputs<W> inputs[AT_ONCE / W];
    UNROLL for (int i = begin; i < end; i += W)
      inputs[(i - begin) / W] = formula.template load<W>(point(i));
    UNROLL for (int i = begin; i < end; i += W) {
      Vector<f32, W> sums;
      UNROLL for (int j = 0; j < W; ++j) sums[j] = accumulators[i + j];
      const auto done = formula.template apply<W, false>(point(i), inputs[(i - begin) / W], sums);
      if constexpr (is_same<Two, u32>) pairs[i / 2] = done[0].bits | u32(done[1].bits) << 16;
      else UNROLL for (int j = 0; j < W; ++j) pairs[i / 2][i % 2 + j] = done[j];
    }
  }
}

template <int BOXES> struct BulkStore {
  static constexpr int NEEDED = TILE_N / STORE_COLUMNS, PAIRS_PER_BOX = STORE_COLUMNS / 4;

  // If a 16-bit tile needs more boxes than there are, its second part waits in registers until the
  // next tile is under way. By then the boxes are free again, so the tensor cores never wait for
  // them.
  static constexpr bool HOLDS_BACK = is_half<Element> && Config::STORE_BOXES > 0 && NEEDED > BOXES;
  static_assert(!HOLDS_BACK || NEEDED <= 2 * BOXES);
  static_assert(!HOLDS_BACK || Config::RESULT_IS_PLAIN);

  u8* boxes;
  const TensorMap* map = nullptr;  // set while a part is held back
  int row, column, batch;
  Pair held[HOLDS_BACK ? (NEEDED - BOXES) * PAIRS_PER_BOX : 1];

  DEVICE void store(const f32 (&accumulators)[ACCUMULATORS], const Parameters& p,
                    const TensorMap& to, const Work& work, int warp_row) {
    Pair finished[ACCUMULATORS / 2] = {};
    const auto pair = [&](int i) {
      if constexpr (Config::RESULT_IS_PLAIN)
        return pair_of<Element>(accumulators[2 * i], accumulators[2 * i + 1]);
      else return finished[i];
    };
    row = work.row + warp_row, column = work.column, batch = work.batch;
    UNROLL for (int first = 0; first < (HOLDS_BACK ? BOXES : NEEDED); first += BOXES) {
      if constexpr ((Config::STORE_BOXES * BOXES > 0) && !Config::RESULT_IS_PLAIN)
        run_formula(finished, accumulators, first * 2 * PAIRS_PER_BOX,
                    lesser(BOXES, NEEDED - first) * 2 * PAIRS_PER_BOX, p, work, warp_row);
      send(to, first, pair);
    }
    if constexpr (HOLDS_BACK) {
      UNROLL for (int i = BOXES * PAIRS_PER_BOX; i < ACCUMULATORS / 2; ++i)
        held[i - BOXES * PAIRS_PER_BOX] = pair(i);
      map = &to;
    }
  }

  DEVICE void send_what_is_held() {
    if constexpr (HOLDS_BACK) {
      if (map) send(*map, BOXES, [&](int i) { return held[i - BOXES * PAIRS_PER_BOX]; });
      map = nullptr;
    }
  }

  // Waits until the boxes are free, fills them with the tile's boxes from `first` on, and starts
  // TMA.
  template <class F> DEVICE void send(const TensorMap& to, int first, F pair) const {
    const int lane = threadIdx.x % WARP, line = row_of_lane<EVEN_ROWS_FIRST>(lane);
    const int count = lesser(BOXES, NEEDED - first);
    await_free_boxes();
    UNROLL for (int box = 0; box < count; ++box) {
      UNROLL for (int i = 0; i < PAIRS_PER_BOX; ++i)
        put(boxes + box * STORE_BOX_BYTES, line, i % 2 * 8, i / 2 * 8 + lane % 4 * 2,
            pair((first + box) * PAIRS_PER_BOX + i));
    }
    publish_to_tma();
    __syncwarp();
    if (lane == 0) {
      UNROLL for (int box = 0; box < count; ++box) {
        const int left = column + (first + box) * STORE_COLUMNS;
        store_box(to, shared_address(boxes) + box * STORE_BOX_BYTES, Config::SWAPS_AB ? row : left,
                  Config::SWAPS_AB ? left : row, batch);
      }
      commit_stores();
    }
  }
};
