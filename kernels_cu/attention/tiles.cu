// Many queries. A block takes TILE of them and walks through the keys TILE at a time, so only one
// tile of scores ever exists. The 16 threads along x share their queries.
#include "attention/problem.cuh"
#include "ptx/shared_memory.cuh"

constexpr int SIDE = 16, TILE = Config::TILE, PITCH = Config::PITCH, EACH = TILE / SIDE;
constexpr int RUN = 16 / sizeof(Real), COLUMNS = ceil_div(VALUE_DIM, SIDE), WEIGHT_PITCH = TILE + 4;

// Rows from `end` on, and columns from DIM to the next multiple of SIDE, become zeros.
template <int DIM>
DEVICE void load_tile(Real* to, const Element* head, i64 stride, int first, int end) {
  constexpr int PADDED = ceil_div(DIM, SIDE) * SIDE;
  _Pragma("unroll 8") for (int i = threadIdx.y * SIDE + threadIdx.x; i < TILE * PADDED;
                           i += SIDE * SIDE) {
    const int row = i / PADDED, column = i % PADDED;
    const bool exists = first + row < end && column < DIM;
    to[row * PITCH + column] = exists ? widen(head[(first + row) * stride + column]) : 0;
  }
}

DEVICE int my_query(int i) { return threadIdx.y * EACH + i; }
DEVICE int my_key(int j) { return j * SIDE + threadIdx.x; }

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
        const Real value = values[(key + r) * PITCH + c * SIDE + threadIdx.x];
        UNROLL for (int i = 0; i < EACH; ++i) sums[i][c] = fma(weight[i][r], value, sums[i][c]);
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(SIDE * SIDE)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  const u32 tiles = ceil_div<u32>(p.queries, TILE), row = blockIdx.x / tiles;
  const u32 batch = row / u32(p.heads), head = row % u32(p.heads);
  const u32 key_head = head / u32(p.heads_per_key_head);
  const int first_query = (tiles - 1 - blockIdx.x % tiles) * TILE;  // causal: the longest go first
  const int count = keys_that_count(p);
  const auto keys_of = [&](int query) {
    return Config::CAUSAL ? lesser(count, first_query + query + 1 + count - int(p.queries)) : count;
  };
  const Element *keys = head_of(p.k, batch, key_head), *values = head_of(p.v, batch, key_head);
  Real* queries = reinterpret_cast<Real*>(dynamic_shared());
  Real *keys_or_values = queries + TILE * PITCH, *weights = keys_or_values + TILE * PITCH;
  load_tile<KEY_DIM>(queries, head_of(p.q, batch, head), p.q.token_stride, first_query, p.queries);

  Real peaks[EACH], totals[EACH] = {}, sums[EACH][COLUMNS] = {};
  UNROLL for (Real& peak : peaks) peak = no_score();
  NO_UNROLL for (int first = 0; first < keys_of(TILE - 1); first += TILE) {
    __syncthreads();
    load_tile<KEY_DIM>(keys_or_values, keys, p.k.token_stride, first, count);
    __syncthreads();
    Real scores[EACH][EACH] = {};
    multiply_keys(scores, queries, keys_or_values);

    UNROLL for (int i = 0; i < EACH; ++i) {
      Real peak = peaks[i];
      UNROLL for (int j = 0; j < EACH; ++j) {
        scores[i][j] =
            first + my_key(j) < keys_of(my_query(i)) ? scores[i][j] * p.scale.value : no_score();
        peak = greater(peak, scores[i][j]);
      }
      peak = across_lanes(peak, SIDE, greater);
      const Real fade = weigh(peaks[i], peak);
      peaks[i] = peak;
      totals[i] *= fade;
      UNROLL for (Real& sum : sums[i]) sum *= fade;
      UNROLL for (int j = 0; j < EACH; ++j)
        totals[i] += weights[my_query(i) * WEIGHT_PITCH + my_key(j)] = weigh(scores[i][j], peak);
    }

    __syncthreads();
    load_tile<VALUE_DIM>(keys_or_values, values, p.v.token_stride, first, count);
    __syncthreads();
    multiply_values(sums, weights, keys_or_values);
  }

  UNROLL for (int i = 0; i < EACH; ++i) {
    const Real total = sum_across_lanes(totals[i], SIDE);
    const i64 query = first_query + my_query(i);
    UNROLL for (int c = 0; c < COLUMNS; ++c)
      if (const int column = c * SIDE + threadIdx.x; query < p.queries && column < VALUE_DIM)
        p.result[(row * p.queries + query) * VALUE_DIM + column] = weighted_mean(sums[i][c], total);
  }
}
