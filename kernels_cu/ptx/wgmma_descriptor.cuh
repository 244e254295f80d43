// The 64 bits by which wgmma finds a matrix in shared memory.
#pragma once
#include "common/types.cuh"

// Where a swizzled operand lies in shared memory. Its rows are ROW_BYTES long, in groups of eight.
// `block_bytes` is the distance between blocks of 64 columns, if K is not the contiguous axis.
template <int ROW_BYTES> DEVICE u64 describe_operand(u32 address, u32 block_bytes) {
  constexpr u64 SWIZZLE = ROW_BYTES == 128 ? 1 : 2, GROUP_BYTES = 8 * ROW_BYTES;
  return (address & 0x3ffff) >> 4 | (block_bytes >> 4) << 16 | (GROUP_BYTES >> 4) << 32 |
         SWIZZLE << 62;
}
