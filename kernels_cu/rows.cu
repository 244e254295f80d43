// Softmax and the norms. The threads along x share a row, and keep it in shared memory between
// passes. Each reads back only what it wrote, so that needs no barrier.
#include "common/row_function.cuh"
#include "ptx/shared_memory.cuh"

using Element = Config::Element;

struct Parameters {
  Formula formula;
  const Element* x;
  RowFunction<Element> function;
  i64 row_stride, rows, length, cached, in_vectors;
};

// Calls use(column, fetch(column)) along this thread's columns, with several fetches in flight.
template <int W, class Fetch, class Use> DEVICE void sweep(int begin, int end, Fetch fetch, Use use) {
  constexpr int AT_ONCE = W == 1 ? 8 : 4;
  const int step = blockDim.x * W;
  NO_UNROLL for (int first = begin; first < end; first += AT_ONCE * step) {
    decltype(fetch(0)) fetched[AT_ONCE];
    UNROLL for (int i = 0; i < AT_ONCE; ++i)
      if (first + i * step < end) fetched[i] = fetch(first + i * step);
    UNROLL for (int i = 0; i < AT_ONCE; ++i)
      if (first + i * step < end) use(first + i * step, fetched[i]);
  }
}

template <int W> DEVICE void do_row(const Parameters& p) {
  const i64 row = i64(blockIdx.x) * blockDim.y + threadIdx.y;
  const int length = row < p.rows ? p.length : 0, cached = lesser(length, int(p.cached));
  const Element* x = p.x + lesser(row, p.rows - 1) * p.row_stride;
  Element* cache = reinterpret_cast<Element*>(dynamic_shared()) + threadIdx.y * p.cached;
  const auto from_memory = [&](int column) { return load_vector<W>(x + column); };
  const auto from_cache = [&](int column) { return load_vector<W>(cache + column); };
  const int begin = threadIdx.x * W;
  const auto first_element = widen(x[0]);

  sweep<W>(begin, cached, from_memory, [&](int column, auto v) { store_vector(cache + column, v); });
  const auto each = [&](auto f) {
    const auto use = [&](int, auto v) { UNROLL for (int i = 0; i < W; ++i) f(widen(v[i])); };
    sweep<W>(begin, cached, from_cache, use);
    sweep<W>(cached + begin, length, from_memory, use);
  };
  const auto statistics = p.function.measure(each, first_element, p.length, blockDim.x);

  struct Fetched {
    Vector<Element, W> x;
    RowFunction<Element>::Coefficients<W> coefficients;
    Formula::Inputs<W> inputs;
  };
  const auto finish = [&](int from, int to, auto source) {
    const auto fetch = [&](int column) {
      return Fetched{source(column), p.function.coefficients<W>(column), p.formula.load<W>({{row, column}})};
    };
    sweep<W>(from, to, fetch, [&](int column, const Fetched& f) {
      p.formula.apply<W>({{row, column}}, f.inputs, p.function.transform(f.x, statistics, f.coefficients));
    });
  };
  finish(cached + begin, length, from_memory);  // first, while the L2 cache still has it
  finish(begin, cached, from_cache);
}

extern "C" __global__ void __launch_bounds__(Config::MAX_THREADS, 2)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  if (p.in_vectors) do_row<16 / sizeof(Element)>(p);
  else do_row<1>(p);
}
