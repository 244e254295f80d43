// Softmax and the norms. The threads along x share a row, and keep it in shared memory between
// passes. Each reads back only what it wrote, so that needs no barrier. The blocks of a cluster
// each take a share of a long row. What still OVERFLOWS the cache is read again for each pass.
#include "common/row_function.cuh"
#include "ptx/cluster.cuh"
#include "ptx/shared_memory.cuh"

using Element = Config::Element;
using Function = RowFunction<Element, RowParameters>;
constexpr int CLUSTER = Config::CLUSTER;

template <int BLOCKS, class T, class Combine> DEVICE T across_cluster(T value, Combine combine) {
  if constexpr (BLOCKS > 1) {
    __shared__ T of_block[BLOCKS];
    sync_cluster();  // every block has started, and has read the last call's values
    if (threadIdx.x < BLOCKS) *in_block(&of_block[blockIdx.x % BLOCKS], threadIdx.x) = value;
    sync_cluster();
    value = of_block[0];
    UNROLL for (int block = 1; block < BLOCKS; ++block) value = combine(value, of_block[block]);
  }
  return value;
}

// Calls use(column, fetch(column)) along this thread's columns, with AT_ONCE fetches in flight.
template <int W, int AT_ONCE, class Fetch, class Use>
DEVICE void sweep(int column, int end, Fetch fetch, Use use) {
  const int step = blockDim.x * W;
  NO_UNROLL for (; column + (AT_ONCE - 1) * step < end; column += AT_ONCE * step) {
    decltype(fetch(0)) fetched[AT_ONCE];
    UNROLL for (int i = 0; i < AT_ONCE; ++i) fetched[i] = fetch(column + i * step);
    UNROLL for (int i = 0; i < AT_ONCE; ++i) use(column + i * step, fetched[i]);
  }
  if constexpr (AT_ONCE > 1) sweep<W, AT_ONCE == 8 ? 3 : 1>(column, end, fetch, use);
}

template <int W> DEVICE void do_row(const Parameters& p) {
  constexpr int FROM_MEMORY = W == 1 ? 8 : 4, FROM_CACHE = W == 1 ? 4 : 2;
  const i64 row = i64(blockIdx.x / CLUSTER) * blockDim.y + threadIdx.y;
  const int start = blockIdx.x % CLUSTER * p.share;
  const int end = row < p.rows ? lesser(start + p.share, p.length) : 0;
  const int cache_end = lesser(start + int(p.cached), end), mine = threadIdx.x * W;
  const Element* x = p.x + lesser(row, p.rows - 1) * p.row_stride;
  Element* cache = reinterpret_cast<Element*>(dynamic_shared()) + int(threadIdx.y * p.cached);
  const auto from_memory = [&](int column) { return load_vector<W>(x + column); };
  const auto from_cache = [&](int column) { return load_vector<W>(cache + (column - start)); };
  const auto keep = [&](int column, auto v) { store_vector(cache + (column - start), v); };
  const auto first_element = widen(x[0]);

  sweep<W, FROM_MEMORY>(start + mine, cache_end, from_memory, keep);
  const auto each = [&](auto f) {
    const auto use = [&](int, auto v) { UNROLL for (int i = 0; i < W; ++i) f(widen(v[i])); };
    sweep<W, FROM_CACHE>(start + mine, cache_end, from_cache, use);
    if constexpr (Config::OVERFLOWS) sweep<W, FROM_MEMORY>(cache_end + mine, end, from_memory, use);
  };
  const auto across_row = [](auto value, auto combine) {
    return across_cluster<CLUSTER>(across_lanes(value, blockDim.x, combine), combine);
  };
  const Function function = {p.function};
  const auto statistics = function.measure(each, across_row, first_element, p.length);

  struct Fetched {
    Vector<Element, W> x;
    Function::Coefficients<W> coefficients;
    Formula::Inputs<W> inputs;
  };
  const auto finish = [&](int from, int to, auto source) {
    const auto fetch = [&](int column) {
      return Fetched{source(column), function.coefficients<W>(column),
                     p.formula.load<W>({{row, column}})};
    };
    sweep<W, (sizeof(Fetched) > 64 ? 1 : FROM_CACHE)>(
        from, to, fetch, [&](int column, const Fetched& f) {
          p.formula.apply<W>({{row, column}}, f.inputs,
                             function.transform(f.x, statistics, f.coefficients));
        });
  };
  if constexpr (Config::OVERFLOWS) finish(cache_end + mine, end, from_memory);
  finish(start + mine, cache_end, from_cache);
}

extern "C" __global__ void __launch_bounds__(Config::MAX_THREADS, 2) CLUSTER_ATTRIBUTE
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  if (p.in_vectors) do_row<16 / sizeof(Element)>(p);
  else do_row<1>(p);
}
