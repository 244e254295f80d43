// Copies the results out of the rows. In place of one that a direct sum would give more accurately,
// it stores NaN, which has signal/correlate.cu compute that result's tile again.
#include "signal/fourier/rows.cuh"

// Numbers of up to this many quanta are exact. Each rounding errs by up to its reciprocal.
constexpr Real EXACT_QUANTA = Real(1ull << SIGNIFICAND_BITS);
// Below this, the transforms could lose digits to underflow.
constexpr Real TINY = sizeof(Real) == 8 ? 0x1p-950 : 0x1p-90;
// An operand with fewer values that are not zero is a few impulses, which copy the other operand.
constexpr u64 FEW_NONZEROS = 16;

DEVICE Real not_a_number() { return __uint_as_float(0x7fc00000); }

// Which results of a pair of rows to keep, and how to round them.
struct Verdict {
  Real least_mass = not_a_number();  // no mass reaches NaN, so none is kept
  Real quantum = 0;                  // if not zero, results are multiples of this
};

// `scale` undoes the factor by which the transforms have multiplied the results and the masses.
DEVICE Verdict judge(const u64* signal, const u64* taps, Real scale) {
  const Real largest_result = from_bits(signal[LARGEST_RESULT]) * scale;
  const Real largest_mass = from_bits(signal[LARGEST_MASS]) * scale;
  if (!isfinite(largest_result) || !isfinite(largest_mass)) return {};
  const u64 nonzeros = min(signal[NONZEROS], taps[NONZEROS]);
  if (nonzeros == 0) return {0};
  if (from_bits(min(signal[LARGEST], taps[LARGEST])) < TINY || largest_mass < TINY) return {};

  // The exact results are multiples of the quantum. Rounding finds them if the error is under half
  // of it, and this allows for an error of 64 roundings of the largest mass.
  const Real quantum = from_bits(~signal[QUANTUM]) * from_bits(~taps[QUANTUM]);
  if (largest_mass < quantum * (EXACT_QUANTA / 128)) return {-largest_mass, quantum};

  // The transforms' errors follow the largest result, and to a lesser degree the largest mass.
  const Real least_mass = fmax(largest_result / 4, largest_mass / 32);
  const bool direct_may_be_exact = largest_result / 4 <= quantum * EXACT_QUANTA;
  if (direct_may_be_exact || nonzeros < FEW_NONZEROS) return {};
  return {least_mass};
}

extern "C" __global__ void __launch_bounds__(THREADS)
KERNEL_NAME(const __grid_constant__ Parameters p) {
  begin_kernel();
  const Share share(p.row_length);
  if (share.first_column >= p.hop) return;
  Number results[ITEMS], masses[ITEMS];
  UNROLL for (int item = 0; item < ITEMS; ++item) {
    results[item] = load_vector<2>(address_in(p, share.pair, 0, share.column(item)));
    masses[item] = load_vector<2>(address_in(p, share.pair, 1, share.column(item)));
  }
  const Real scale = 1 / Real(p.row_length);
  const Verdict verdict = judge(p.summaries + share.pair * SUMMARY_WORDS,
                                p.summaries + p.signal_pairs * SUMMARY_WORDS, scale);
  const Real per_quantum = verdict.quantum ? 1 / verdict.quantum : 0;
  UNROLL for (int item = 0; item < ITEMS; ++item)
    UNROLL for (int part = 0; part < 2; ++part) {
      const i64 column = share.column(item), place = (2 * share.pair + part) * p.hop + column;
      Real result = results[item][part] * scale;
      if (verdict.quantum) result = rint(result * per_quantum) * verdict.quantum;
      const bool is_kept = masses[item][part] * scale >= verdict.least_mass;
      // Adding zero turns -0 into 0, as a direct sum gives it.
      if (column < p.hop && place < p.count)
        p.result[place] = is_kept ? result + 0 : not_a_number();
    }
}
