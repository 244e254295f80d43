// The tensor cores' products, as the PTX ISA describes them.
//
// A wgmma is computed only when its warp waits for it, and only once no other thread can run. A
// kernel that uses the accumulators or changes an operand before that wait gets a wrong result.
#include <array>

#include "state.h"

namespace {

constexpr int MAX_N = 256;

// Converting a float16 is a slow library call, so it is done once for each value.
const auto F16_VALUES = [] {
  std::array<float, 1 << 16> values;
  for (u32 bits = 0; bits < values.size(); ++bits)
    values[bits] = __builtin_bit_cast(_Float16, uint16_t(bits));
  return values;
}();

float widen(const void* element, bool is_f16) {
  const u32 bits = *(const uint16_t*)element;
  return is_f16 ? F16_VALUES[bits] : __builtin_bit_cast(float, bits << 16);
}

// Calls f(chunk, row, k) for each 16 bytes of some rows of the operand that `descriptor` describes.
// The chunk's eight elements follow each other along the rows if it is MN-major, else along K.
template <class F>
void for_each_chunk(u64 descriptor, bool is_mn_major, u32 first_row, u32 rows, F f) {
  const auto field = [&](int shift) { return u32(descriptor >> shift & 0x3fff) << 4; };
  const u32 width = 256 >> (descriptor >> 62);
  for (u32 row = first_row; row < first_row + rows; row += is_mn_major ? 8 : 1)
    for (u32 k = 0; k < 16; k += is_mn_major ? 1 : 8) {
      const u32 line = is_mn_major ? k : row;
      const u32 along = is_mn_major ? row / 64 * field(16) + row % 64 * 2 : k * 2;
      const u32 address = field(0) + line / 8 * field(32) + line % 8 * width + along;
      f(swizzled(current->rank, address, width), row - first_row, k);
    }
}

u32 first_row_of_warp() { return current->number / 32 % 4 * 16; }

// The product may read shared memory at any time, so this is checked at its start and at its end.
void check_operands(const Wgmma& product) {
  const auto check = [](const u8* chunk, u32, u32) { check_asynchronous_read(chunk, 16); };
  if (!product.registers)
    for_each_chunk(product.a, product.a_is_mn_major, first_row_of_warp(), 16, check);
  for_each_chunk(product.b, product.b_is_mn_major, 0, product.n, check);
}

// Fills values[k][row].
template <int ROWS>
void read_operand(double (&values)[16][ROWS], u64 descriptor, bool is_mn_major, bool is_f16,
                  u32 first_row, u32 rows) {
  for_each_chunk(descriptor, is_mn_major, first_row, rows, [&](const u8* chunk, u32 row, u32 k) {
    for (int i = 0; i < 8; ++i)
      (is_mn_major ? values[k][row + i] : values[k + i][row]) = widen(chunk + 2 * i, is_f16);
  });
}

// Of the 16 x 16 matrix that a warp holds in four registers of each lane.
template <class F> float of_fragment(F registers_of_lane, bool is_f16, int row, int k) {
  const int lane = row % 8 * 4 + k % 8 / 2, number = row / 8 + k / 8 * 2;
  return widen((const char*)registers_of_lane(lane) + number * 4 + k % 2 * 2, is_f16);
}

// Lane 0 calls this, and computes the warp's 16 rows of its wgmma with this number.
void multiply_for_warp(size_t number) {
  const auto of_lane = [&](int lane) -> Wgmma& { return current[lane].products.started[number]; };
  const Wgmma& product = of_lane(0);
  check_operands(product);
  static double a[16][16], b[16][MAX_N];
  read_operand(b, product.b, product.b_is_mn_major, product.is_f16, 0, product.n);
  if (product.registers) {
    const auto registers = [&](int lane) { return of_lane(lane).registers; };
    for (int k = 0; k < 16; ++k)
      for (int row = 0; row < 16; ++row) a[k][row] = of_fragment(registers, product.is_f16, row, k);
  } else {
    read_operand(a, product.a, product.a_is_mn_major, product.is_f16, first_row_of_warp(), 16);
  }
  for (int lane = 0; lane < 32; ++lane) {
    float* d = of_lane(lane).d;
    for (int column = lane % 4 * 2; column < product.n; column += 8, d += 4) {
      double totals[4];
      for (int i = 0; i < 4; ++i) totals[i] = product.keep ? d[i] : 0;
      for (int k = 0; k < 16; ++k)
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) totals[i] += a[k][lane / 4 + i / 2 * 8] * b[k][column + i % 2];
      for (int i = 0; i < 4; ++i) d[i] = totals[i];
    }
  }
}

}  // namespace

extern "C" {

void emu_wgmma(float* d, int n, bool is_f16, const unsigned* registers, unsigned long long a,
               bool a_is_mn_major, unsigned long long b, bool b_is_mn_major, bool keep) {
  const Wgmma product = {d, registers, a, b, n, is_f16, a_is_mn_major, b_is_mn_major, keep};
  if (current->number % 32 == 0) check_operands(product);
  current->products.started.push_back(product);
}

void emu_commit_wgmma() { current->products.commit(); }

void emu_await_wgmma(int still_pending) {
  Groups<Wgmma>& products = current->products;
  const size_t due = products.due(still_pending);
  emu_sync_warp();
  if (current->number % 32 == 0 && products.finished < due) {
    wait_until_no_thread_can_run();
    for (size_t number = products.finished; number < due; ++number) multiply_for_warp(number);
  }
  products.finish_until(due, [](const Wgmma&) {});
  emu_sync_warp();
}

void emu_mma(float* d, bool is_f16, const unsigned* a_then_b) {
  const char* lanes = emu_exchange(a_then_b, 24);
  const auto registers = [&](int lane) { return lanes + lane * 64; };
  const int lane = current->number % 32;
  double totals[4] = {d[0], d[1], d[2], d[3]};
#pragma GCC unroll 16
  for (int k = 0; k < 16; ++k) {
    const int place_of_b = 16 + k / 8 * 4 + k % 2 * 2;
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      const int row = lane / 4 + i / 2 * 8, column = lane % 4 * 2 + i % 2;
      totals[i] += double(of_fragment(registers, is_f16, row, k)) *
                   widen(registers(column * 4 + k % 8 / 2) + place_of_b, is_f16);
    }
  }
  for (int i = 0; i < 4; ++i) d[i] = totals[i];
}

}  // extern "C"
