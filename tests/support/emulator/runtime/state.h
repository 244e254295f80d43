// The launch that is running. One cluster is live at a time, and one of its threads runs.
#pragma once
#include <csetjmp>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "emulator.h"

using u8 = uint8_t;
using u32 = uint32_t;
using u64 = uint64_t;

constexpr int MAX_CLUSTER = 16, MAX_THREADS = 1024, MAX_SHARED_BYTES = 228 << 10;
constexpr size_t STACK_BYTES = 128 << 10;
enum : u8 { READABLE = 1, WRITABLE = 2, READABLE_EARLY = 4 };

// These two are filled in by device.py.
struct Range {
  char* start;
  u64 size;
  const u8* permissions;  // for each byte
  u64 is_written;
};
struct Launch {
  Dim3 grid, block;
  u32 cluster, shared_bytes;
  u64 starts_early;  // whether the kernel before this one may still be running
  void** table;
  const Range* ranges;
  u64 range_count;
  void (*entries[MAX_CLUSTER])(void**);  // each block of a cluster has its own copy of the code
  char* images[MAX_CLUSTER][3];          // its start, its static shared memory, and its end
};

struct Barrier {
  int arrived = 0, expected = 0;
  u32 generation = 0;
  u32 passed_at = 0;  // what was done before this time is ordered before what its threads do next
};

struct Warp {
  Barrier barrier;
  u32 synced_at, alive, given[2];
  alignas(16) char slots[2][32][64];
};

struct MemoryBarrier {
  int expected, pending, bytes;
  u32 phase, copies_in_flight;
};

struct Block {
  Barrier barrier, named[16];
  Warp warps[MAX_THREADS / 32];
  u32 acquired_at;
  bool has_awaited_previous_kernel;  // in any of its threads
  MemoryBarrier memory_barriers[MAX_SHARED_BYTES / 8];
  alignas(1024) u8 shared[MAX_SHARED_BYTES];
};

// Asynchronous work that one thread starts, commits in groups, and then waits for.
template <class Work> struct Groups {
  std::vector<Work> started;
  std::vector<size_t> ends;  // of each group, in `started`
  size_t finished = 0;

  void clear() { started.clear(), ends.clear(), finished = 0; }
  void commit() { ends.push_back(started.size()); }
  bool is_done() const { return finished == started.size(); }
  // How much of the work a wait for all but the last `still_pending` groups covers.
  size_t due(size_t still_pending) const {
    return ends.size() > still_pending ? ends[ends.size() - still_pending - 1] : 0;
  }
  template <class F> void finish_until(size_t end, F finish) {
    while (finished < end) finish(started[finished++]);
  }
};

struct Copy {  // by cp.async
  u8* to;
  int bytes;
  u8 data[16];
};
struct Box {  // that TMA copies
  const void* map;
  u32 shared_address;
  int x, y, z, w;
};
struct Wgmma {  // one lane's part in it
  float* d;
  const u32* registers;
  u64 a, b;
  int n;
  bool is_f16, a_is_mn_major, b_is_mn_major, keep;
};

struct Thread {
  Coordinates coordinates;
  u32 id;  // 1 + its block's number * MAX_THREADS + its own
  int rank, number;
  bool is_done, has_fenced, has_awaited_previous_kernel;
  u32 waited_at, acquired_at;
  u32 published_at;  // the time of its last proxy fence
  const u32* waits_on;  // it can run once this differs from `waits_while`
  u32 waits_while;
  const MemoryBarrier* awaited_barrier;
  Groups<Copy> copies;
  Groups<Box> stores;
  Groups<Wgmma> products;
  jmp_buf context;
};

inline const Launch* launch;
inline Block blocks[MAX_CLUSTER];
inline Barrier cluster_barrier;
inline Thread* current;
inline char* stacks;
inline u32 now, cluster_started_at;

inline Block& my_block() { return blocks[current->rank]; }
inline Warp& my_warp() { return my_block().warps[current->number / 32]; }

// threads.cpp
[[noreturn]] void fail(const char* format, ...);
void yield_while(const u32* word, u32 value);
void wait_until_no_thread_can_run();
const Thread& thread_with_id(u32 id);

// memory.cpp
enum class Source : u32 { THREAD, TMA, COPY_IN_FLIGHT };  // what last wrote a byte
void begin_checks();
void check_access(const void* address, size_t bytes, bool is_write, bool may_race = true);
void check_asynchronous_read(const void* shared, size_t bytes);  // by TMA or wgmma
void note_copy_start(const void* shared, size_t bytes);
void note_landing(const void* shared, size_t bytes, const Thread& starter, Source source);

// async_copies.cpp
void forget_copies();
void check_nothing_in_flight(bool is_last_of_block);

// Where TMA and wgmma find an address in the dynamic shared memory of block `rank`.
inline u8* swizzled(int rank, u32 address, u32 swizzle_bytes) {
  address ^= (address >> 7 & (swizzle_bytes / 16 - 1)) << 4;
  if (address - DYNAMIC_SHARED_ADDRESS >= launch->shared_bytes) fail("leaves its shared memory");
  return blocks[rank].shared + address;
}
