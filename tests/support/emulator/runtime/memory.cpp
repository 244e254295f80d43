// Checks each access of a kernel before it happens. The compiler's thread sanitizer places the
// calls; its own runtime is not linked.
#include <algorithm>
#include <cstring>

#include "state.h"

namespace {

struct Access { u32 thread, time; };
struct History {  // of one byte
  Access write, first_read, last_read;
  Source source;
};

std::vector<std::vector<History>> of_ranges;
std::vector<History> of_dynamic[MAX_CLUSTER], of_static[MAX_CLUSTER];

bool is_ordered(Access earlier) {
  if (earlier.thread == 0 || earlier.thread == current->id) return true;
  if (earlier.time < current->acquired_at) return true;
  if (earlier.time < std::min(my_block().acquired_at, my_block().barrier.passed_at)) return true;
  if (earlier.time < cluster_started_at) return false;
  const u32 theirs = earlier.thread - 1, ours = current->id - 1;
  u32 since = std::max(cluster_barrier.passed_at, current->waited_at);
  if (theirs / MAX_THREADS == ours / MAX_THREADS)
    since = std::max(since, my_block().barrier.passed_at);
  if (theirs / 32 == ours / 32) since = std::max(since, my_warp().synced_at);
  return earlier.time < since;
}

// Neighbouring bytes mostly have the same history, so `update` runs once for each run of them.
template <class F> void for_each_history(History* first, size_t bytes, F update) {
  for (History *byte = first, *end = first + bytes; byte < end;) {
    History* run_end = byte + 1;
    while (run_end < end && !memcmp(run_end, byte, sizeof(History))) ++run_end;
    update(*byte);
    std::fill(byte + 1, run_end, *byte);
    byte = run_end;
  }
}

void note(History& byte, bool is_write, bool is_shared) {
  const Access mine = {current->id, now};
  const auto require_order = [&](Access earlier) {
    if ((is_shared && earlier.time < cluster_started_at) || is_ordered(earlier)) return;
    fail("races with thread %u of block %u on %s memory", (earlier.thread - 1) % MAX_THREADS,
         (earlier.thread - 1) / MAX_THREADS, is_shared ? "shared" : "global");
  };
  if (byte.source == Source::COPY_IN_FLIGHT)
    fail("%s shared memory before a copy to it has landed", is_write ? "writes" : "reads");
  require_order(byte.write);
  if (is_write) {
    require_order(byte.first_read);
    require_order(byte.last_read);
    byte = {mine};
  } else {
    const bool is_stale = is_shared && byte.first_read.time < cluster_started_at;
    (is_stale || is_ordered(byte.first_read) ? byte.first_read : byte.last_read) = mine;
  }
}

bool lies_in(const void* address, size_t bytes, const void* start, size_t size) {
  return size >= bytes && size_t((const char*)address - (const char*)start) <= size - bytes;
}

// Gives null for an address that is not in the shared memory of any block of the cluster.
History* history_of_shared(const void* pointer, size_t bytes) {
  const char* address = (const char*)pointer;
  for (u32 rank = 0; rank < launch->cluster; ++rank) {
    const char* dynamic = (char*)blocks[rank].shared + DYNAMIC_SHARED_ADDRESS;
    const auto [start, shared, end] = launch->images[rank];
    History* history = nullptr;
    if (lies_in(address, bytes, dynamic, launch->shared_bytes))
      history = &of_dynamic[rank][address - dynamic];
    else if (lies_in(address, bytes, shared, end - shared))
      history = &of_static[rank][address - shared];
    if (history && blocks[rank].barrier.expected == 0) fail("reaches into a block that has exited");
    if (history) return history;
  }
  return nullptr;
}

template <class F> void for_each_shared(const void* address, size_t bytes, F update) {
  History* history = history_of_shared(address, bytes);
  if (!history) fail("leaves its shared memory");
  for_each_history(history, bytes, update);
}

void check_permissions(const u8* permissions, size_t bytes, bool is_write) {
  const char* verb = is_write ? "writes" : "reads";
  u8 allowed = 0xff;
  for (size_t byte = 0; byte < bytes; ++byte) allowed &= permissions[byte];
  if (!(allowed & (is_write ? WRITABLE : READABLE)))
    fail("%s a byte that the launch does not declare it %s", verb, verb);
  if (!current->has_awaited_previous_kernel && (is_write || !(allowed & READABLE_EARLY)))
    fail("%s memory that an earlier kernel may still use, before it has waited for that", verb);
}

bool is_private(const void* address) {
  return lies_in(address, 1, stacks, STACK_BYTES * MAX_CLUSTER * MAX_THREADS);
}

void check_aligned(const void* address, size_t bytes, bool is_write) {
  if (is_private(address)) return;
  if (u64(address) % bytes) fail("makes a misaligned access of %zu bytes", bytes);
  check_access(address, bytes, is_write);
}

}  // namespace

void begin_checks() {
  of_ranges.assign(launch->range_count, {});
  for (u64 i = 0; i < launch->range_count; ++i)
    if (launch->ranges[i].is_written) of_ranges[i].resize(launch->ranges[i].size);
  for (u32 rank = 0; rank < launch->cluster; ++rank) {
    of_dynamic[rank].assign(launch->shared_bytes, {});
    of_static[rank].assign(launch->images[rank][2] - launch->images[rank][1], {});
  }
  now = 0;
}

void check_access(const void* address, size_t bytes, bool is_write, bool may_race) {
  if (is_private(address)) return;
  const auto note_all = [&](History* history, bool is_shared) {
    if (may_race)
      for_each_history(history, bytes, [&](History& byte) { note(byte, is_write, is_shared); });
  };
  for (u64 i = 0; i < launch->range_count; ++i) {
    const Range& range = launch->ranges[i];
    if (!lies_in(address, bytes, range.start, range.size)) continue;
    const size_t offset = (const char*)address - range.start;
    check_permissions(range.permissions + offset, bytes, is_write);
    if (range.is_written) note_all(&of_ranges[i][offset], false);
    return;
  }
  if (History* history = history_of_shared(address, bytes)) return note_all(history, true);
  for (u32 rank = 0; rank < launch->cluster && !is_write; ++rank) {  // the kernel's constants
    const auto [start, shared, end] = launch->images[rank];
    if (lies_in(address, bytes, start, shared - start)) return;
  }
  fail("%s %zu bytes outside all that the launch declares", is_write ? "writes" : "reads", bytes);
}

// TMA and wgmma see what a thread wrote only after that thread's proxy fence.
void check_asynchronous_read(const void* shared, size_t bytes) {
  for_each_shared(shared, bytes, [](History& byte) {
    note(byte, false, true);
    if (byte.source == Source::TMA || byte.write.time < cluster_started_at) return;
    const Thread& writer = thread_with_id(byte.write.thread);
    if (writer.published_at <= byte.write.time)
      fail("lets TMA or wgmma read what thread %d wrote, with no proxy fence between",
           writer.number);
  });
}

void note_copy_start(const void* shared, size_t bytes) {
  for_each_shared(shared, bytes, [](History& byte) {
    note(byte, true, true);
    byte.source = Source::COPY_IN_FLIGHT;
  });
}

void note_landing(const void* shared, size_t bytes, const Thread& starter, Source source) {
  const History landed = {{starter.id, now}, {}, {}, source};
  for_each_shared(shared, bytes, [&](History& byte) { byte = landed; });
}

extern "C" {

#define HOOKS(BYTES)                                                                  \
  void __tsan_read##BYTES(void* address) { check_aligned(address, BYTES, false); }    \
  void __tsan_write##BYTES(void* address) { check_aligned(address, BYTES, true); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __tsan_read_range(void* address, size_t bytes) { check_access(address, bytes, false); }
void __tsan_write_range(void* address, size_t bytes) { check_access(address, bytes, true); }
void __tsan_init() {}

void emu_fence() { current->has_fenced = true; }
void emu_proxy_fence() { current->published_at = ++now; }

void emu_atomic(void* address, int bytes) {
  check_access(address, bytes, true, false);
  if (current->has_fenced) current->acquired_at = my_block().acquired_at = ++now;
}

u8* emu_dynamic_shared() { return my_block().shared + DYNAMIC_SHARED_ADDRESS; }

void* emu_in_block(void* shared, unsigned rank) {
  if (rank >= launch->cluster) fail("names block %u of a cluster of %u", rank, launch->cluster);
  if (lies_in(shared, 1, my_block().shared, MAX_SHARED_BYTES))
    return blocks[rank].shared + ((u8*)shared - my_block().shared);
  return launch->images[rank][0] + ((char*)shared - launch->images[current->rank][0]);
}

}  // extern "C"
