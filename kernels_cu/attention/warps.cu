// Attention through mma.sync. A block takes TILE_M queries, 16 to a warp, and all its threads load
// each tile of keys and values. Several blocks on an SM hide each other's loads.
#include "attention/softmax.cuh"

constexpr int THREADS = TILE_M / 16 * WARP;

DEVICE void multiply_keys(f32 (&scores)[SCORES], const u8* queries, const u8* keys) {
  const int lane = threadIdx.x % WARP;
  for_each_piece_product<PIECES>([&](int of_query, int of_key) {
    _Pragma("unroll 4") for (int slice = 0; slice < KEY_SLICES; ++slice) {
      u32 a[4], b[4];
      load_queries(a, queries, threadIdx.x / WARP, of_query, slice);
      const u8* first = keys + of_key * KeyTile::PIECE_BYTES +
                        KeyTile::place(lane / 16 * 8 + lane % 8, slice * 16 + (lane & 8));
      UNROLL for (int key = 0; key < TILE_N; key += 16) {
        load_matrices(b, first + KeyTile::place(key, 0));
        mma<Piece>(scores + key / 2, a, b[0], b[1]);
        mma<Piece>(scores + key / 2 + 4, a, b[2], b[3]);
      }
    }
  });
}

// Adds to the sums of 16 columns.
DEVICE void multiply_values(f32* sums, const Weights& weights, const u8* values, int column) {
  const int lane = threadIdx.x % WARP;
  const u8* first = values + ValueTile::place(column + lane / 16 * 8, lane % 16);
  for_each_piece_product<PIECES>([&](int of_weight, int of_value) {
    UNROLL for (int slice = 0; slice < WEIGHT_SLICES; ++slice) {
      u32 b[4];
      load_matrices_transposed(
          b, first + of_value * ValueTile::PIECE_BYTES + ValueTile::place(0, slice * 16));
      mma<Piece>(sums, weights[of_weight][slice], b[0], b[1]);
      mma<Piece>(sums + 4, weights[of_weight][slice], b[2], b[3]);
    }
  });
}

extern "C" __global__ void __launch_bounds__(THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  // Find this block's queries and their range of keys, and load the queries.
  const u32 tiles = ceil_div<u32>(p.queries, TILE_M);
  const Head head = head_at(p, blockIdx.x / tiles);
  // Late tiles go first, since in causal attention they have the most keys.
  const int first_query = (tiles - 1 - blockIdx.x % tiles) * TILE_M;
  const int length = head.length(p);
  const KeyRange range = head.keys_of_tile<TILE_M>(p, first_query, length);
  u8 *queries = dynamic_shared(), *keys = queries + QueryTile::BYTES;
  u8* values = keys + KeyTile::BYTES;
  const TileCopy<QueryTile, KEY_DIM, THREADS> q = {head.in(p.q, head.number), p.q.token_stride,
                                                   int(p.queries)};
  const TileCopy<KeyTile, KEY_DIM, THREADS> k = {head.in(p.k, head.key_head(p)), p.k.token_stride,
                                                 range.end};
  const TileCopy<ValueTile, VALUE_DIM, THREADS> v = {head.in(p.v, head.key_head(p)),
                                                     p.v.token_stride, range.end};
  q.copy(first_query, [&] { return queries; });

  OnlineSoftmax softmax(p, head, first_query + threadIdx.x / WARP * 16, length);
  f32 sums[SUMS] = {};
  NO_UNROLL for (int end = range.end; end > range.first; end -= TILE_N) {
    const int first = end - TILE_N;
    // Load a tile of keys and values, once all warps have finished with the previous one.
    k.copy(first, [&] { return __syncthreads(), keys; });
    v.copy(first, [&] { return values; });
    k.prefetch(first - TILE_N), v.prefetch(first - TILE_N);
    __syncthreads();

    // Compute its scores and weights, and add the weighted values to the sums.
    f32 scores[SCORES] = {};
    Weights weights;
    multiply_keys(scores, queries, keys);
    softmax.weigh(scores, first);
    softmax.pack(weights, scores);
    if constexpr (PIECES == 1) softmax.fade(sums);
    UNROLL for (int column = 0; column < VALUE_DIM; column += 16) {
      f32 step[8] = {};
      multiply_values(PIECES == 1 ? sums + column / 2 : step, weights, values, column);
      if constexpr (PIECES > 1) softmax.fade_and_add(sums + column / 2, step);
    }
  }
  softmax.finish(sums);
}
