// Copies the operands to the rows, and summarises them. Each row of the signal gets one segment of
// it as its real parts, and the next as its imaginary parts. Zeros stand in beyond the ends.
#include "signal/fourier/rows.cuh"

// The value of the lowest bit that is set in a number that is not zero.
DEVICE Real lowest_bit(Word bits) {
  const bool is_power_of_two = (bits & ((Word(1) << (SIGNIFICAND_BITS - 1)) - 1)) == 0;
  return from_bits(bits) - (is_power_of_two ? 0 : from_bits(bits & (bits - 1)));
}

extern "C" __global__ void __launch_bounds__(THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  const Share share(p.row_length);
  const bool is_taps = share.pair == p.signal_pairs;
  const Real* operand = is_taps ? p.taps : p.signal;
  const i64 stride = is_taps ? p.tap_stride : p.signal_stride;
  const i64 length = is_taps ? p.tap_count : p.length;
  const i64 start = is_taps ? 0 : p.start + 2 * share.pair * p.hop;
  const i64 distance = is_taps ? length : p.hop;  // so the taps have no imaginary parts

  Number values[ITEMS];
  UNROLL for (int item = 0; item < ITEMS; ++item)
    UNROLL for (int part = 0; part < 2; ++part) {
      const i64 place = start + part * distance + share.column(item);
      values[item][part] = u64(place) < u64(length) ? operand[place * stride] : Real(0);
    }

  Word largest = 0, inverted_quantum = 0;
  u32 nonzeros = 0;
  UNROLL for (int item = 0; item < ITEMS; ++item) {
    const Number value = values[item], magnitude = {{fabs(value[0]), fabs(value[1])}};
    store_vector(address_in(p, share.pair, 0, share.column(item)), value);
    store_vector(address_in(p, share.pair, 1, share.column(item)), magnitude);
    UNROLL for (int part = 0; part < 2; ++part)
      if (const Word bits = bits_of_magnitude(value[part])) {
        largest = max(largest, bits);
        inverted_quantum = max(inverted_quantum, Word(~bits_of_magnitude(lowest_bit(bits))));
        ++nonzeros;
      }
  }
  u64* summary = p.summaries + share.pair * SUMMARY_WORDS;
  raise_to_greatest(summary + LARGEST, largest);
  raise_to_greatest(summary + QUANTUM, inverted_quantum);
  nonzeros = sum_across_lanes(nonzeros, THREADS);
  if (threadIdx.x == 0) atomicAdd(summary + NONZEROS, u64(nonzeros));
}
