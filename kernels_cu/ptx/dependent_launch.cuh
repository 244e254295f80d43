// Dependent launch lets a kernel start while the one before it still runs.
// Every block of every kernel must call await_previous_kernel before it touches memory that another
// launch writes, or writes any. No pointer is __restrict__: its loads could move above the wait.
#pragma once
#include "common/types.cuh"

DEVICE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

DEVICE void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

DEVICE void begin_kernel() {
  let_next_kernel_start();
  await_previous_kernel();
}
