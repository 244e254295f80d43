// One warp's tensor-core product into a 16 x 8 tile, from compute capability 8.0 on.
// With g = lane / 4 and t = lane % 4, a lane holds the tile's (g, 2t), (g, 2t + 1), (g + 8, 2t)
// and (g + 8, 2t + 1).
#pragma once
#include "ptx/shared_memory.cuh"

// Four 8 x 8 matrices of 16-bit values. Lane i gives the address of row i % 8 of matrix i / 8.
DEVICE void load_matrices(u32 (&fragment)[4], const u8* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
               : "r"(shared_address(row)) : "memory");
}

#define MMA_16(TYPE)                                                                      \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." TYPE "." TYPE ".f32 "                      \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                   \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                    \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

// 16 values of K.
template <class Piece> DEVICE void mma(f32* d, const u32 (&a)[4], u32 b0, u32 b1) {
  if constexpr (is_same<Piece, f16>) MMA_16("f16");
  else MMA_16("bf16");
}

// 4 values of K. A lane gives A's (g, t) and (g + 8, t), and B's (g, t).
DEVICE void mma(f64* d, f64 a_top, f64 a_bottom, f64 b) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 "
      "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3]) : "d"(a_top), "d"(a_bottom), "d"(b));
#else
  UNROLL for (int half = 0; half < 2; ++half)
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+d"(d[2 * half]), "+d"(d[2 * half + 1]) : "d"(half ? a_bottom : a_top), "d"(b));
#endif
}
