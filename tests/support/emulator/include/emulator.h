// What the emulator's runtime offers to kernels.
#pragma once

struct Dim3 { unsigned x, y, z; };
struct Coordinates { Dim3 thread, block, block_size, grid_size; };

extern "C" {
const Coordinates* emu_coordinates();
void emu_fail(const char* why);

void emu_sync_warp();
void emu_sync_block();
void emu_sync_cluster();
void emu_named_barrier(unsigned number, int threads, bool waits);
// Gives 64 bytes from each lane of the warp, and which lanes are alive.
const char* emu_exchange(const void* mine, int bytes, unsigned* lanes = nullptr);
// Checks the access. Once `emu_fence` has been called, it orders the thread after all before it.
void emu_atomic(void* address, int bytes);
void emu_fence();
void emu_proxy_fence();
void emu_await_previous_kernel();

unsigned char* emu_dynamic_shared();
void* emu_in_block(void* shared, unsigned rank);

void emu_copy_async(unsigned char* to, const void* from, int bytes, int valid);
void emu_commit_copies();
void emu_await_copies(int still_pending);
void emu_arrive_after_copies(unsigned barrier);

void emu_mbarrier_init(unsigned barrier, int arrivals);
void emu_mbarrier_arrive(unsigned barrier, int rank, int expected_bytes);
void emu_mbarrier_wait(unsigned barrier, unsigned parity);
void emu_load_box(unsigned to, const void* map, unsigned barrier, int x, int y, int z, int w,
                  int blocks);
void emu_store_box(const void* map, unsigned from, int x, int y, int z);
void emu_commit_stores();
void emu_await_stores(int still_pending);

// A comes from `registers` if there are any, else from its descriptor.
void emu_wgmma(float* d, int n, bool is_f16, const unsigned* registers, unsigned long long a,
               bool a_is_mn_major, unsigned long long b, bool b_is_mn_major, bool keep);
void emu_commit_wgmma();
void emu_await_wgmma(int still_pending);
void emu_mma(float* d, bool is_f16, const unsigned* a_then_b);
}

constexpr unsigned DYNAMIC_SHARED_ADDRESS = 16;  // as little alignment as a kernel may count on
