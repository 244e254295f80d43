// mbarriers, TMA and the tensor cores, as the PTX ISA describes them. Each completes at once.
#include <cstring>

#include "state.h"

namespace {

// As tensor_maps.py packs it. Axes go from the innermost out, and strides are in bytes.
struct TensorMap {
  char* address;
  int64_t itemsize, swizzle_bytes, extents[4], strides[3], box[4];
};

u8* swizzled(int rank, u32 address, u32 swizzle_bytes) {
  address ^= (address >> 7 & (swizzle_bytes / 16 - 1)) << 4;
  if (address - DYNAMIC_SHARED_ADDRESS >= launch->shared_bytes) fail("leaves its shared memory");
  return blocks[rank].shared + address;
}

// Calls f with each element's place in shared memory, and in global memory if it has one.
template <class F>
void for_each_in_box(const TensorMap& map, int rank, u32 address, int x, int y, int z, int w, F f) {
  if (address % 128) fail("gives TMA a misaligned box");
  for (int64_t k = z; k < z + map.box[2]; ++k)
    for (int64_t j = y; j < y + map.box[1]; ++j)
      for (int64_t i = x; i < x + map.box[0]; ++i, address += map.itemsize) {
        const bool exists = u64(i) < u64(map.extents[0]) && u64(j) < u64(map.extents[1]) &&
                            u64(k) < u64(map.extents[2]) && u64(w) < u64(map.extents[3]);
        char* global = map.address + i * map.itemsize + j * map.strides[0] + k * map.strides[1];
        f(swizzled(rank, address, map.swizzle_bytes), exists ? global + w * map.strides[2] : nullptr);
      }
}

void advance(MemoryBarrier& barrier, int arrivals, int bytes) {
  barrier.pending -= arrivals, barrier.bytes += bytes;
  if (barrier.pending < 0) fail("arrives once too often at an mbarrier");
  if (!barrier.pending && !barrier.bytes) barrier.pending = barrier.expected, barrier.phase ^= 1;
}

float widen(const void* element, bool is_f16) {
  if (is_f16) return *(const _Float16*)element;
  return __builtin_bit_cast(float, u32(*(const uint16_t*)element) << 16);
}

float described(u64 descriptor, bool is_mn_major, bool is_f16, u32 row, u32 k) {
  const auto field = [&](int shift) { return u32(descriptor >> shift & 0x3fff) << 4; };
  const u32 width = 256 >> (descriptor >> 62), line = is_mn_major ? k : row;
  const u32 along = is_mn_major ? row / 64 * field(16) + row % 64 * 2 : k * 2;
  const u32 address = field(0) + line / 8 * field(32) + line % 8 * width + along;
  return widen(swizzled(current->rank, address, width), is_f16);
}

// Of the 16 x 16 matrix that a warp's lanes hold in their first four registers.
float of_fragment(const char* lanes, bool is_f16, int row, int k) {
  const int lane = row % 8 * 4 + k % 8 / 2, number = row / 8 + k / 8 * 2;
  return widen(lanes + lane * 64 + number * 4 + k % 2 * 2, is_f16);
}

}  // namespace

extern "C" {

void emu_mbarrier_init(unsigned barrier, int arrivals) {
  swizzled(current->rank, barrier + 7, 16);
  my_block().memory_barriers[barrier / 8] = {arrivals, arrivals, 0, 0};
}

void emu_mbarrier_arrive(unsigned barrier, int rank, int expected_bytes) {
  advance(blocks[rank < 0 ? current->rank : rank].memory_barriers[barrier / 8], 1, expected_bytes);
}

void emu_mbarrier_wait(unsigned barrier, unsigned parity) {
  wait_while(&my_block().memory_barriers[barrier / 8].phase, parity);
  current->waited_at = ++now;
}

void emu_load_box(u32 to, const void* given, u32 barrier, int x, int y, int z, int w, int count) {
  const TensorMap& map = *(const TensorMap*)given;
  for (int rank = count ? 0 : current->rank; rank < (count ? count : current->rank + 1); ++rank) {
    for_each_in_box(map, rank, to, x, y, z, w, [&](u8* shared, const char* global) {
      if (!global) return void(memset(shared, 0, map.itemsize));
      check_access(global, map.itemsize, false);
      memcpy(shared, global, map.itemsize);
    });
    const int bytes = map.box[0] * map.box[1] * map.box[2] * map.itemsize;
    advance(blocks[rank].memory_barriers[barrier / 8], 0, -bytes);
  }
}

void emu_store_box(const void* given, unsigned from, int x, int y, int z) {
  const TensorMap& map = *(const TensorMap*)given;
  for_each_in_box(map, current->rank, from, x, y, z, 0, [&](const u8* shared, char* global) {
    if (!global) return;
    check_access(global, map.itemsize, true);
    memcpy(global, shared, map.itemsize);
  });
}

void emu_wgmma(float* d, int n, bool is_f16, const unsigned* registers, unsigned long long a,
               bool a_is_mn_major, unsigned long long b, bool b_is_mn_major, bool keep) {
  const char* lanes = registers ? emu_exchange(registers, 16) : nullptr;
  const int lane = current->number % 32, first_row = current->number / 32 % 4 * 16;
  double left[2][16];
  for (int half = 0, row = lane / 4; half < 2; ++half, row += 8)
    for (int k = 0; k < 16; ++k)
      left[half][k] = lanes ? of_fragment(lanes, is_f16, row, k)
                            : described(a, a_is_mn_major, is_f16, first_row + row, k);
  for (int j = 0; j < n / 4; ++j) {
    float* pair = d + j / 2 * 4 + j % 2;
    double upper = keep ? pair[0] : 0, lower = keep ? pair[2] : 0;
    for (int k = 0; k < 16; ++k) {
      const float right = described(b, b_is_mn_major, is_f16, j / 2 * 8 + lane % 4 * 2 + j % 2, k);
      upper += left[0][k] * right, lower += left[1][k] * right;
    }
    pair[0] = upper, pair[2] = lower;
  }
}

void emu_mma(float* d, bool is_f16, const unsigned* a_then_b) {
  const char* lanes = emu_exchange(a_then_b, 24);
  const int lane = current->number % 32;
  for (int i = 0; i < 4; ++i) {
    const char* column = lanes + (lane % 4 * 2 + i % 2) * 4 * 64 + 16;
    double total = d[i];
    for (int k = 0; k < 16; ++k)
      total += double(of_fragment(lanes, is_f16, lane / 4 + i / 2 * 8, k)) *
               widen(column + k % 8 / 2 * 64 + k / 8 * 4 + k % 2 * 2, is_f16);
    d[i] = total;
  }
}

}  // extern "C"
