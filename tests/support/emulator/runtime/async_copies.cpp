// cp.async, TMA and mbarriers, as the PTX ISA describes them.
//
// Each copy lands as late as the kernel's waits allow. One that belongs to a group lands when its
// thread waits for that group. One that signals an mbarrier lands when a thread waits for that
// barrier and no thread can run. Until then, any access to its destination is reported.
#include <algorithm>
#include <cstring>
#include <functional>
#include <list>

#include "state.h"

namespace {

// As tensor_maps.py packs it. Axes go from the innermost out, and strides are in bytes.
struct TensorMap {
  char* address;
  int64_t itemsize, swizzle_bytes, extents[4], strides[3], box[4];
};

struct Signal {
  MemoryBarrier* barrier;
  std::function<void()> land_and_arrive;
};
std::list<Signal> signals;  // oldest first

MemoryBarrier& barrier_at(int rank, u32 address) {
  return blocks[rank].memory_barriers[address / 8];
}

void advance(MemoryBarrier& barrier, int arrivals, int bytes) {
  barrier.pending -= arrivals, barrier.bytes += bytes;
  if (barrier.pending < 0) fail("arrives once too often at an mbarrier");
  if (!barrier.pending && !barrier.bytes) barrier.pending = barrier.expected, barrier.phase ^= 1;
}

void signal_later(MemoryBarrier& barrier, std::function<void()> land_and_arrive) {
  ++barrier.copies_in_flight;
  signals.push_back({&barrier, std::move(land_and_arrive)});
}

// Lands no more copies than it takes to end the barrier's phase.
void land_copies_for(MemoryBarrier& barrier) {
  const u32 phase = barrier.phase;
  for (auto signal = signals.begin(); signal != signals.end() && barrier.phase == phase;) {
    if (signal->barrier == &barrier) {
      --barrier.copies_in_flight;
      signal->land_and_arrive();
      signal = signals.erase(signal);
    } else {
      ++signal;
    }
  }
}

void land_copies_of(Thread& thread, size_t end) {
  thread.copies.finish_until(end, [&](const Copy& copy) {
    memcpy(copy.to, copy.data, copy.bytes);
    note_landing(copy.to, copy.bytes, thread, Source::THREAD);
  });
}

// Calls f(chunk, offset, global, bytes) for each 16 bytes of a box in shared memory. Of those, the
// `bytes` from `offset` on lie inside the tensor, at `global`.
template <class F> void for_each_chunk(const Box& box, int rank, F f) {
  const TensorMap& map = *(const TensorMap*)box.map;
  const int64_t per_chunk = 16 / map.itemsize;
  u32 address = box.shared_address;
  if (address % 128) fail("gives TMA a misaligned box");
  for (int64_t z = box.z; z < box.z + map.box[2]; ++z)
    for (int64_t y = box.y; y < box.y + map.box[1]; ++y) {
      const bool has_line = u64(y) < u64(map.extents[1]) && u64(z) < u64(map.extents[2]) &&
                            u64(box.w) < u64(map.extents[3]);
      char* line = map.address + y * map.strides[0] + z * map.strides[1] + box.w * map.strides[2];
      for (int64_t x = box.x; x < box.x + map.box[0]; x += per_chunk, address += 16) {
        const int64_t first = std::clamp(-x, int64_t(0), per_chunk);
        const int64_t end = has_line ? std::clamp(map.extents[0] - x, first, per_chunk) : first;
        f(swizzled(rank, address, map.swizzle_bytes), first * map.itemsize,
          line + (x + first) * map.itemsize, (end - first) * map.itemsize);
      }
    }
}

void start_loading(const Box& box, int rank, u32 barrier_address) {
  for_each_chunk(box, rank, [](u8* chunk, int, const char* global, int bytes) {
    if (bytes) check_access(global, bytes, false);
    note_copy_start(chunk, 16);
  });
  MemoryBarrier& barrier = barrier_at(rank, barrier_address);
  signal_later(barrier, [box, rank, &barrier, &thread = *current] {
    int landed = 0;
    for_each_chunk(box, rank, [&](u8* chunk, int offset, const char* global, int bytes) {
      memset(chunk, 0, 16);
      memcpy(chunk + offset, global, bytes);
      note_landing(chunk, 16, thread, Source::TMA);
      landed += 16;
    });
    advance(barrier, 0, -landed);
  });
}

}  // namespace

void forget_copies() { signals.clear(); }

void check_nothing_in_flight(bool is_last_of_block) {
  if (!current->copies.is_done()) fail("exits before it has waited for its cp.async copies");
  if (!current->stores.is_done()) fail("exits before it has waited for its TMA stores");
  if (!current->products.is_done()) fail("exits before it has waited for its wgmma");
  if (!is_last_of_block) return;
  const MemoryBarrier* own = my_block().memory_barriers;
  for (const Signal& signal : signals)
    if (signal.barrier >= own && signal.barrier < std::end(my_block().memory_barriers))
      fail("exits last, while a copy to the block's shared memory is in flight");
}

extern "C" {

void emu_copy_async(u8* to, const void* from, int bytes, int valid) {
  if ((u64(to) | u64(from)) % bytes) fail("gives cp.async a misaligned address");
  if (valid < 0 || valid > bytes) fail("asks cp.async for %d of %d bytes", valid, bytes);
  if (valid) check_access(from, valid, false);
  note_copy_start(to, bytes);
  Copy copy = {to, bytes};
  memcpy(copy.data, from, valid);
  current->copies.started.push_back(copy);
}

void emu_commit_copies() { current->copies.commit(); }

void emu_await_copies(int still_pending) {
  land_copies_of(*current, current->copies.due(still_pending));
}

void emu_arrive_after_copies(unsigned address) {
  MemoryBarrier& barrier = barrier_at(current->rank, address);
  signal_later(barrier, [&barrier, &thread = *current, end = current->copies.started.size()] {
    land_copies_of(thread, end);
    advance(barrier, 1, 0);
  });
}

void emu_mbarrier_init(unsigned address, int arrivals) {
  swizzled(current->rank, address + 7, 16);  // checks that it lies in shared memory
  barrier_at(current->rank, address) = {arrivals, arrivals};
}

void emu_mbarrier_arrive(unsigned address, int rank, int expected_bytes) {
  advance(barrier_at(rank < 0 ? current->rank : rank, address), 1, expected_bytes);
}

void emu_mbarrier_wait(unsigned address, unsigned parity) {
  MemoryBarrier& barrier = barrier_at(current->rank, address);
  current->awaited_barrier = &barrier;
  while (barrier.phase == parity) {
    yield_while(&barrier.phase, parity);
    // The scheduler ends the wait within the same phase only if no thread can run.
    if (barrier.phase == parity) land_copies_for(barrier);
  }
  current->awaited_barrier = nullptr;
  current->waited_at = ++now;
}

void emu_load_box(u32 to, const void* map, u32 barrier, int x, int y, int z, int w, int blocks) {
  const Box box = {map, to, x, y, z, w};
  if (blocks == 0) start_loading(box, current->rank, barrier);
  for (int rank = 0; rank < blocks; ++rank) start_loading(box, rank, barrier);
}

void emu_store_box(const void* map, unsigned from, int x, int y, int z) {
  const Box box = {map, from, x, y, z, 0};
  for_each_chunk(box, current->rank, [](const u8* chunk, int offset, char* global, int bytes) {
    if (!bytes) return;
    check_asynchronous_read(chunk + offset, bytes);
    check_access(global, bytes, true);
  });
  current->stores.started.push_back(box);
}

void emu_commit_stores() { current->stores.commit(); }

void emu_await_stores(int still_pending) {
  current->stores.finish_until(current->stores.due(still_pending), [](const Box& box) {
    for_each_chunk(box, current->rank, [](const u8* chunk, int offset, char* global, int bytes) {
      if (!bytes) return;
      check_asynchronous_read(chunk + offset, bytes);
      memcpy(global, chunk + offset, bytes);
    });
  });
}

}  // extern "C"
