// Draws each element with a rejection sampler, from a stream of the element's own.
//
// A sampler has `is_valid` and `prepare`, which take its two parameters, and `attempt`, which
// returns whether it has accepted a value. A thread takes `items` elements, and goes on to the next
// as soon as one is accepted. So a warp does not wait for its unluckiest lane at every element.
#include "random/counts.cuh"
#include "random/gamma.cuh"

enum { GAMMA, BETA, POISSON, BINOMIAL };  // as in ops/random/rejection.py
using Result = Config::Result;
using Sampler = Either<Config::SAMPLER == GAMMA, Gamma<Result>,
                Either<Config::SAMPLER == BETA, Beta<Result>,
                Either<Config::SAMPLER == POISSON, Poisson, Binomial>>>;

// A parameter is one number, or a matrix that is broadcast to the result's shape.
DEVICE f64 parameter(const Scalar<f64>& number, i64) { return number.value; }
template <class T> DEVICE f64 parameter(const T* matrix, i64 at) { return cast<f64>(matrix[at]); }

// Returns whether the element's parameters are valid. With others, the attempts might never end.
DEVICE bool prepare(Sampler& sampler, const Parameters& p, i64 element) {
  Point<Config::RANK> at;
  unravel<0, Config::RANK - 1>(at, element, p.shape);
  const f64 first = parameter(p.first, position(at, 0, p.first_strides));
  const f64 second = parameter(p.second, position(at, 0, p.second_strides));
  sampler.prepare(first, second);
  return Sampler::is_valid(first, second);
}

template <class P> DEVICE void draw(const P& p) {
  constexpr int THREADS = Config::THREADS;
  const i64 start = i64(blockIdx.x) * THREADS * p.items;
  const i64 end = lesser(start + THREADS * p.items, p.count);
  Stream stream = {u64(p.seed_and_draw[0]), u64(p.seed_and_draw[1]), u64(start + threadIdx.x), 0};
  Sampler sampler = {};
  if constexpr (!Config::HAS_MATRIX) prepare(sampler, p, 0);  // the host has checked the numbers
  while (i64(stream.element) < end) {
    bool is_valid = true;
    if constexpr (Config::HAS_MATRIX) {
      is_valid = prepare(sampler, p, stream.element);
      if (!is_valid) report(p.failure, 0, p.code);
    }
    f64 value = 0;
    const bool is_done = !is_valid || sampler.attempt(stream, value);
    if (is_done) p.result[stream.element] = Result(value);
    stream.element += is_done ? THREADS : 0;
    stream.attempt = is_done ? 0 : stream.attempt + 1;
  }
}

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  draw(p);
}
