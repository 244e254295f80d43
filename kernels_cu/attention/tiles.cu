// Attention for many queries, without tensor cores. A block takes TILE queries, and walks through
// the keys TILE at a time, so only one tile of scores ever exists. Its threads form a square, in
// which each row of SIDE threads shares EACH of the queries.
#include "attention/repair.cuh"
#include "ptx/shared_memory.cuh"

constexpr int SIDE = 16, TILE = Config::TILE, PITCH = Config::PITCH, EACH = TILE / SIDE;
constexpr int RUN = 16 / sizeof(Real), COLUMNS = ceil_div(VALUE_DIM, SIDE), WEIGHT_PITCH = TILE + 4;

// Rows from `end` on, and columns from DIM to the next multiple of SIDE, become zeros.
template <int DIM>
DEVICE void load_tile(Real* to, const Element* head, i64 stride, int first, int end) {
  constexpr int PADDED = ceil_div(DIM, SIDE) * SIDE;
  _Pragma("unroll 8") for (int i = threadIdx.x; i < TILE * PADDED; i += SIDE * SIDE) {
    const int row = i / PADDED, column = i % PADDED;
    const bool exists = first + row < end && column < DIM;
    to[row * PITCH + column] = exists ? widen(head[(first + row) * stride + column]) : 0;
  }
}

DEVICE int my_query(int i) { return threadIdx.x / SIDE * EACH + i; }
DEVICE int my_key(int j) { return j * SIDE + threadIdx.x % SIDE; }
DEVICE int my_column(int c) { return my_key(c); }

DEVICE void multiply_keys(Real (&scores)[EACH][EACH], const Real* queries, const Real* keys) {
  _Pragma("unroll 4") for (int d = 0; d < KEY_DIM; d += RUN) {
    Vector<Real, RUN> key[EACH];
    UNROLL for (int j = 0; j < EACH; ++j) key[j] = load_vector<RUN>(keys + my_key(j) * PITCH + d);
    UNROLL for (int i = 0; i < EACH; ++i) {
      const auto query = load_vector<RUN>(queries + my_query(i) * PITCH + d);
      UNROLL for (int j = 0; j < EACH; ++j)
        UNROLL for (int r = 0; r < RUN; ++r) scores[i][j] = fma(query[r], key[j][r], scores[i][j]);
    }
  }
}

DEVICE void multiply_values(Real (&sums)[EACH][COLUMNS], const Real* weights, const Real* values) {
  _Pragma("unroll 2") for (int key = 0; key < TILE; key += RUN) {
    Vector<Real, RUN> weight[EACH];
    UNROLL for (int i = 0; i < EACH; ++i)
      weight[i] = load_vector<RUN>(weights + my_query(i) * WEIGHT_PITCH + key);
    UNROLL for (int r = 0; r < RUN; ++r) {
      UNROLL for (int c = 0; c < COLUMNS; ++c) {
        const Real value = values[(key + r) * PITCH + my_column(c)];
        UNROLL for (int i = 0; i < EACH; ++i) sums[i][c] = fma(weight[i][r], value, sums[i][c]);
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(SIDE * SIDE)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  // Find this block's queries and their range of keys, and load the queries.
  const u32 tiles = ceil_div<u32>(p.queries, TILE);
  const Head head = head_at(p, blockIdx.x / tiles);
  // Late tiles go first, since in causal attention they have the most keys.
  const int first_query = (tiles - 1 - blockIdx.x % tiles) * TILE;
  const int length = head.length(p);
  const KeyRange range = head.keys_of_tile<TILE>(p, first_query, length);
  const Element *keys = head.in(p.k, head.key_head(p)), *values = head.in(p.v, head.key_head(p));
  Real* queries = reinterpret_cast<Real*>(dynamic_shared());
  Real *keys_or_values = queries + TILE * PITCH, *weights = keys_or_values + TILE * PITCH;
  load_tile<KEY_DIM>(queries, head.in(p.q, head.number), p.q.token_stride, first_query, p.queries);

  const Dropout dropout(p, head.batch);
  Real peaks[EACH], totals[EACH] = {}, sums[EACH][COLUMNS] = {};
  UNROLL for (Real& peak : peaks) peak = no_score();
  NO_UNROLL for (int first = range.first; first < range.end; first += TILE) {
    // Multiply the queries by a tile of keys.
    __syncthreads();
    load_tile<KEY_DIM>(keys_or_values, keys, p.k.token_stride, first, range.end);
    __syncthreads();
    Real scores[EACH][EACH] = {};
    multiply_keys(scores, queries, keys_or_values);

    // Update the online softmax, and leave the weights in shared memory.
    UNROLL for (int i = 0; i < EACH; ++i) {
      const int query = min(first_query + my_query(i), int(p.queries) - 1);
      const KeyRange seen = head.keys_of(p, query, length);
      Real peak = peaks[i];
      UNROLL for (int j = 0; j < EACH; ++j) {
        const Real addend = head.addend(p, query, seen, first + my_key(j));
        scores[i][j] = score_of(scores[i][j], p.scale.value, addend);
        peak = greater(peak, scores[i][j]);
      }
      peak = across_lanes(peak, SIDE, greater);
      const Real fade = weigh(peaks[i], peak);
      peaks[i] = peak;
      totals[i] *= fade;
      UNROLL for (Real& sum : sums[i]) sum *= fade;
      UNROLL for (int j = 0; j < EACH; ++j) {
        const Real weight = weigh(scores[i][j], peak);
        weights[my_query(i) * WEIGHT_PITCH + my_key(j)] =
            dropout.applied(weight, head.number, query, first + my_key(j));
        totals[i] += weight;
      }
    }

    // Multiply the weights by the tile of values.
    __syncthreads();
    load_tile<VALUE_DIM>(keys_or_values, values, p.v.token_stride, first, range.end);
    __syncthreads();
    multiply_values(sums, weights, keys_or_values);
  }

  // Store the results that are finite, and recompute the other queries.
  u32 to_repair = 0;  // lane i of each row of threads has the bit for that row's query i
  UNROLL for (int i = 0; i < EACH; ++i) {
    const Real total = sum_across_lanes(totals[i], SIDE);
    const int query = first_query + my_query(i);
    Real probe = 0;
    UNROLL for (Real sum : sums[i]) probe = fma(sum, Real(0), probe);
    const bool is_sound = sum_across_lanes(probe, SIDE) == 0, exists = query < p.queries;
    to_repair |= __ballot_sync(ALL_LANES, exists && !is_sound && threadIdx.x % SIDE == i);
    UNROLL for (int c = 0; c < COLUMNS; ++c)
      if (exists && is_sound && my_column(c) < VALUE_DIM)
        head.store_mean(p, query, my_column(c), sums[i][c], peaks[i], total);
  }
  NO_UNROLL for (; to_repair; to_repair &= to_repair - 1) {
    const int lane = __ffs(to_repair) - 1;
    attend_plainly(p, head, __shfl_sync(ALL_LANES, first_query + my_query(lane % SIDE), lane),
                   length);
  }
}
