// The launch that ends split-K. Each thread takes W neighbouring results, adds their partial
// results in a fixed order, and runs the formula on the totals.

using Sum = Config::Sum;
constexpr int W = Config::WIDTH, AT_ONCE = 8;

extern "C" __global__ void KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  const u32 blocks = gridDim.x / Config::PRODUCTS;
  const auto& product = p.products[Config::PRODUCTS == 1 ? 0 : blockIdx.x / blocks];
  const i64 position = (i64(blockIdx.x % blocks) * blockDim.x + threadIdx.x) * W;
  const i64 layer = p.shape[1] * p.shape[2];
  if (position >= p.shape[0] * layer) return;
  Point<3> at;
  unravel<0, 2>(at, position, p.shape);
  const auto inputs = product.formula.load<W>(at);
  const Sum* partials = product.partials + position + at.index[0] * (p.splits - 1) * layer;

  // Groups of AT_ONCE are added in the sums' own type, and the groups in float64.
  f64 totals[W] = {};
  for (i64 first = 0; first < p.splits; first += AT_ONCE) {
    Vector<Sum, W> parts[AT_ONCE] = {};
    UNROLL for (int i = 0; i < AT_ONCE; ++i)
      if (first + i < p.splits) parts[i] = load_vector<W>(partials + (first + i) * layer);
    UNROLL for (int w = 0; w < W; ++w) {
      Sum some = 0;
      UNROLL for (int i = 0; i < AT_ONCE; ++i) some += parts[i][w];
      totals[w] += some;
    }
  }
  Vector<Sum, W> sums;
  UNROLL for (int w = 0; w < W; ++w) sums[w] = Sum(totals[w]);
  product.formula.apply<W>(at, inputs, sums);
}
