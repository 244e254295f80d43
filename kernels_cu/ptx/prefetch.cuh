// Asks for memory that a later load will want.
#pragma once
#include "common/types.cuh"

DEVICE void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" :: "l"(address));
}
