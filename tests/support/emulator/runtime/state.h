// The launch that is running. One cluster is live at a time, and one of its threads runs.
#pragma once
#include <csetjmp>
#include <cstdint>
#include <vector>

#include "emulator.h"

using u8 = uint8_t;
using u32 = uint32_t;
using u64 = uint64_t;

constexpr int MAX_CLUSTER = 16, MAX_THREADS = 1024, MAX_SHARED_BYTES = 228 << 10;
constexpr size_t STACK_BYTES = 128 << 10;
enum : u8 { READABLE = 1, WRITABLE = 2 };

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
  u32 phase;
};

struct Block {
  Barrier barrier, named[16];
  Warp warps[MAX_THREADS / 32];
  u32 acquired_at;
  MemoryBarrier memory_barriers[MAX_SHARED_BYTES / 8];
  alignas(1024) u8 shared[MAX_SHARED_BYTES];
};

struct Thread {
  Coordinates coordinates;
  u32 id;  // 1 + its block's number * MAX_THREADS + its own
  int rank, number;
  bool is_done, has_fenced;
  u32 waited_at, acquired_at;
  const u32* waits_on;  // it can run once this differs from `waits_while`
  u32 waits_while;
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

[[noreturn]] void fail(const char* format, ...);
void wait_while(const u32* word, u32 value);
void begin_checks();
void check_access(const void* address, size_t bytes, bool is_write, bool may_race = true);
