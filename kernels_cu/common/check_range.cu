// Copies values that must lie in a range. Any other ends in a device-side assert, as it does in
// PyTorch's own kernels: the next synchronisation reports it, whichever library makes that.
// A launch has one or more checks, each of `count` values. A check with an `extent` takes its range
// from that.

extern "C" __global__ void KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  const i64 thread = i64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (thread >= p.total) return;
  const auto& check = p.checks[thread / p.count];
  const i64 number = thread % p.count;
  const auto value = cast<Either<Config::IS_INDEX, i64, f64>>(check.values[number]);
  const i64 lowest = check.extent ? p.lowest * *check.extent : p.lowest;
  const i64 highest = check.extent ? *check.extent - 1 : p.highest;
  auto copy = check.values[number];
  if constexpr (Config::WRAPS) copy = cast<decltype(copy)>(value < 0 ? value - lowest : value);
  check.result[number] = copy;
  const bool is_in_range = value >= lowest && value <= highest;
  if (is_in_range) return;
  if constexpr (Config::IS_INDEX)
    printf("Index %lld is out of range: it must be from %lld to %lld.\n", i64(value), lowest, highest);
  else
    printf("The value %g is out of range: it must be from %lld to %lld.\n", f64(value), lowest, highest);
  assert(is_in_range);
}
