// Four warps' asynchronous tensor-core product into a 64 x N tile, over 16 values of K. sm_90a
// only. Warp w holds rows 16w to 16w + 15, as N / 8 of the tiles that ptx/mma.cuh describes.
#pragma once
#include "ptx/wgmma_descriptor.cuh"

// Replaces a descriptor's low 32 bits. Written in C++, this would compile to 64-bit arithmetic.
DEVICE u64 with_low_half(u64 description, u32 low) {
  asm("mov.b64 %0, {%1, %2};" : "=l"(description) : "r"(low), "r"(u32(description >> 32)));
  return description;
}

DEVICE void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int STILL_PENDING> DEVICE void wgmma_await() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(STILL_PENDING) : "memory");
}

// Keeps the compiler from moving a use of these registers across a wgmma's start or its wait.
template <int COUNT> DEVICE void pin(f32 (&values)[COUNT]) {
  UNROLL for (int i = 0; i < COUNT; ++i) asm volatile("" : "+f"(values[i]) :: "memory");
}
template <int COUNT> DEVICE void pin(u32 (&values)[COUNT]) {
  UNROLL for (int i = 0; i < COUNT; ++i) asm volatile("" : "+r"(values[i]) :: "memory");
}

template <int COUNT> DEVICE void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(COUNT));
}
template <int COUNT> DEVICE void claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(COUNT));
}

// PTX names each accumulator, so the lists for each N are built from those of the N before.
#define ACC_4(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define ACC_16(i) ACC_4(i), ACC_4(i + 4), ACC_4(i + 8), ACC_4(i + 12)
#define ACC_N32 ACC_16(0)
#define ACC_N64 ACC_N32, ACC_16(16)
#define ACC_N96 ACC_N64, ACC_16(32)
#define ACC_N128 ACC_N96, ACC_16(48)
#define ACC_N160 ACC_N128, ACC_16(64)
#define ACC_N192 ACC_N160, ACC_16(80)
#define ACC_N224 ACC_N192, ACC_16(96)
#define ACC_N256 ACC_N224, ACC_16(112)
#define LIST_N32 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define LIST_N64 LIST_N32 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define LIST_N96 LIST_N64 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
#define LIST_N128 LIST_N96 ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define LIST_N160 LIST_N128 ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79"
#define LIST_N192 LIST_N160 ",%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"
#define LIST_N224 \
  LIST_N192 ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111"
#define LIST_N256 \
  LIST_N224 ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"

#define WGMMA_START(N, TYPE, KEEP)                                                  \
  "{ .reg .pred keep; setp.ne.b32 keep, %" #KEEP ", 0; "                            \
  "wgmma.mma_async.sync.aligned.m64n" #N "k16.f32." TYPE "." TYPE " {" LIST_N##N "}, "

#define WGMMA_SHARED(N, TYPE, KEEP, B, A, TRANSPOSE_A, TRANSPOSE_B)                           \
  asm volatile(WGMMA_START(N, TYPE, KEEP)                                           \
               "%" #A ", %" #B ", keep, 1, 1, %" #TRANSPOSE_A ", %" #TRANSPOSE_B "; }"        \
               : ACC_N##N : "r"(keep), "l"(b), "l"(a), "n"(A_MN_MAJOR), "n"(B_MN_MAJOR))

#define WGMMA_REGISTERS(N, TYPE, KEEP, B, A0, A1, A2, A3, TRANSPOSE_B)                         \
  asm volatile(WGMMA_START(N, TYPE, KEEP) "{%" #A0 ", %" #A1 ", %" #A2 ", %" #A3 "}, %" #B     \
               ", keep, 1, 1, %" #TRANSPOSE_B "; }"                                            \
               : ACC_N##N                                                                      \
               : "r"(keep), "l"(b), "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "n"(B_MN_MAJOR))

// d = A Bᵀ, plus d if `keep`. An operand is MN-major if K is not its contiguous axis.
#define DEFINE_WGMMA(N, O0, O1, O2, O3, O4, O5, O6)                                            \
  template <class Piece, int A_MN_MAJOR, int B_MN_MAJOR>                                       \
  DEVICE void wgmma(f32 (&d)[N / 2], u64 a, u64 b, int keep) {                                 \
    if constexpr (is_same<Piece, f16>) WGMMA_SHARED(N, "f16", O0, O1, O2, O3, O4);             \
    else WGMMA_SHARED(N, "bf16", O0, O1, O2, O3, O4);                                          \
  }                                                                                            \
  template <class Piece, int B_MN_MAJOR>                                                       \
  DEVICE void wgmma(f32 (&d)[N / 2], const u32 (&a)[4], u64 b, int keep) {                     \
    if constexpr (is_same<Piece, f16>) WGMMA_REGISTERS(N, "f16", O0, O1, O2, O3, O4, O5, O6);  \
    else WGMMA_REGISTERS(N, "bf16", O0, O1, O2, O3, O4, O5, O6);                               \
  }

DEFINE_WGMMA(32, 16, 17, 18, 19, 20, 21, 22)
DEFINE_WGMMA(64, 32, 33, 34, 35, 36, 37, 38)
DEFINE_WGMMA(96, 48, 49, 50, 51, 52, 53, 54)
DEFINE_WGMMA(128, 64, 65, 66, 67, 68, 69, 70)
DEFINE_WGMMA(160, 80, 81, 82, 83, 84, 85, 86)
DEFINE_WGMMA(192, 96, 97, 98, 99, 100, 101, 102)
DEFINE_WGMMA(224, 112, 113, 114, 115, 116, 117, 118)
DEFINE_WGMMA(256, 128, 129, 130, 131, 132, 133, 134)
