#pragma once
#include "common/types.cuh"

DEVICE u8* dynamic_shared() { return emu_dynamic_shared(); }
DEVICE u8* at_shared_address(u32 at) { return dynamic_shared() - DYNAMIC_SHARED_ADDRESS + at; }
DEVICE u32 shared_address(const void* at) { return (const u8*)at - at_shared_address(0); }
