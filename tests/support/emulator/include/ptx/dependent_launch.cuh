#pragma once
#include "common/types.cuh"

DEVICE void let_next_kernel_start() {}
DEVICE void await_previous_kernel() { emu_await_previous_kernel(); }
DEVICE void begin_kernel() { await_previous_kernel(); }
