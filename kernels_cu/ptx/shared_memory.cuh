// Dynamic shared memory, and its 32-bit addresses as PTX takes them.
#pragma once
#include "common/types.cuh"

DEVICE u8* dynamic_shared() {
  extern __shared__ __align__(16) u8 dynamic_shared_bytes[];
  return dynamic_shared_bytes;
}

DEVICE u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }
DEVICE u8* at_shared_address(u32 address) {
  return static_cast<u8*>(__cvta_shared_to_generic(address));
}
