// Makes several strided copies whose sizes are all parameters, as PyTorch's tensors need on their
// way into and out of padding. Each copy is cut into chunks of THREADS * ITEMS units, and the
// blocks take turns at the chunks of all copies.

struct BoxAxis {
  u64 written, read;                 // in units. Those past `read` get the filler
  i64 target_stride, source_stride;  // in bytes
};

struct Copy {
  char* target;
  const char* source;
  u64 filler, unit_bytes, count;
  u64 end_chunk;               // the number of chunks in this copy and all earlier ones
  BoxAxis axes[Config::RANK];  // from the innermost
};

template <class Unit> DEVICE Unit filler_of(const Copy& copy) {
  const u32 low = copy.filler, high = copy.filler >> 32;
  if constexpr (sizeof(Unit) == 16) return Unit{low, high, low, high};
  else return Unit(copy.filler);
}

template <class Unit> DEVICE void copy_chunk(const Copy& copy, u64 chunk) {
  const u64 first = chunk * (Config::THREADS * Config::ITEMS) + threadIdx.x;
  Unit values[Config::ITEMS];
  i64 targets[Config::ITEMS];
  // All loads come first, so that they are in flight together.
  UNROLL for (int item = 0; item < Config::ITEMS; ++item) {
    u64 point = first + item * Config::THREADS;
    bool is_read = point < copy.count;
    i64 source = 0;
    targets[item] = 0;
    NO_UNROLL for (int number = 0; number < Config::RANK; ++number) {
      const BoxAxis& axis = copy.axes[number];
      const u64 outer = point < axis.written ? 0 : point / axis.written;
      const u64 at = point - outer * axis.written;
      is_read &= at < axis.read;
      source += at * axis.source_stride;
      targets[item] += at * axis.target_stride;
      point = outer;
    }
    values[item] =
        is_read ? *reinterpret_cast<const Unit*>(copy.source + source) : filler_of<Unit>(copy);
  }
  UNROLL for (int item = 0; item < Config::ITEMS; ++item)
    if (first + item * Config::THREADS < copy.count)
      *reinterpret_cast<Unit*>(copy.target + targets[item]) = values[item];
}

extern "C" __global__ void __launch_bounds__(Config::THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  static_assert(sizeof(p.words) == Config::COPIES * sizeof(Copy));
  const Copy* copies = reinterpret_cast<const Copy*>(p.words);
  int number = 0;
  for (u64 chunk = blockIdx.x; chunk < copies[Config::COPIES - 1].end_chunk; chunk += gridDim.x) {
    while (chunk >= copies[number].end_chunk) ++number;
    const Copy& copy = copies[number];
    const u64 own_chunk = chunk - (number ? copies[number - 1].end_chunk : 0);
    if (copy.unit_bytes == 16) copy_chunk<uint4>(copy, own_chunk);
    else if (copy.unit_bytes == 8) copy_chunk<u64>(copy, own_chunk);
    else if (copy.unit_bytes == 4) copy_chunk<u32>(copy, own_chunk);
    else if (copy.unit_bytes == 2) copy_chunk<u16>(copy, own_chunk);
    else copy_chunk<u8>(copy, own_chunk);
  }
}
