// A formula on its own. Each thread takes WIDTH points: as one vector if sizes and addresses allow,
// else a block apart. That is decided at launch, so a new size needs no new kernel.

template <int W> DEVICE void visit(const Parameters& p) {
  constexpr int POINTS = Config::WIDTH / W, AT_ONCE = lesser(POINTS, 4);
  const i64 first = i64(blockIdx.x) * (Config::THREADS * Config::WIDTH) + threadIdx.x * W;
  NO_UNROLL for (int done = 0; done < POINTS; done += AT_ONCE) {
    Point<Formula::RANK> at[AT_ONCE];
    Formula::Inputs<W> inputs[AT_ONCE];
    const auto position = [&](int i) { return first + (done + i) * Config::THREADS; };
    UNROLL for (int i = 0; i < AT_ONCE; ++i) {
      unravel<0, Formula::RANK - 1>(at[i], position(i), p.shape);
      if (position(i) < p.count) inputs[i] = p.formula.load<W>(at[i]);
    }
    UNROLL for (int i = 0; i < AT_ONCE; ++i)
      if (position(i) < p.count) p.formula.apply<W>(at[i], inputs[i]);
  }
}

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  if (p.in_vectors) visit<Config::WIDTH>(p);
  else visit<1>(p);
}
