// Runs the threads of a launch as coroutines, with their barriers.
#include <sys/mman.h>
#include <ucontext.h>

#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "state.h"

namespace {

constexpr int POOL = MAX_CLUSTER * MAX_THREADS;
Thread threads[POOL];
int threads_made;
jmp_buf scheduler;
char message[512];
u32 standstills;  // how often no thread could run, and no copy was waited for

// Unlike swapcontext, these make no system call.
__attribute__((noinline)) void switch_to(jmp_buf to, jmp_buf from) {
  if (!_setjmp(from)) _longjmp(to, 1);
}

void release_if_complete(Barrier& barrier) {
  if (barrier.arrived == 0 || barrier.arrived < barrier.expected) return;
  barrier.arrived = 0;
  barrier.passed_at = ++now;
  ++barrier.generation;
}

void arrive(Barrier& barrier, bool waits = true) {
  const u32 generation = barrier.generation;
  ++barrier.arrived;
  release_if_complete(barrier);
  if (waits && barrier.generation == generation) yield_while(&barrier.generation, generation);
}

void check_exit() {
  const bool is_last_of_block = my_block().barrier.expected == 1;
  check_nothing_in_flight(is_last_of_block);
  // The next kernel waits only for this one, so this one must not end before its predecessor.
  if (is_last_of_block && launch->starts_early && !my_block().has_awaited_previous_kernel)
    fail("exits last, and the block has not waited for the previous kernel");
}

void serve() {
  switch_to(scheduler, current->context);
  while (true) {
    launch->entries[current->rank](launch->table);
    check_exit();
    current->is_done = true;
    my_warp().alive &= ~(1u << current->number % 32);
    for (Barrier* barrier : {&my_warp().barrier, &my_block().barrier, &cluster_barrier}) {
      --barrier->expected;
      release_if_complete(*barrier);
    }
    switch_to(scheduler, current->context);
  }
}

__attribute__((noinline)) void make_thread(int number) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stacks + number * STACK_BYTES, 0, STACK_BYTES};
  makecontext(&context, serve, 0);
  current = &threads[number];
  if (!_setjmp(scheduler)) setcontext(&context);
}

u32 volume(Dim3 size) { return size.x * size.y * size.z; }
Dim3 unravel(u32 n, Dim3 size) { return {n % size.x, n / size.x % size.y, n / size.x / size.y}; }

void start_cluster(u32 first_block, int size) {
  cluster_started_at = ++now;
  cluster_barrier = {0, int(launch->cluster) * size};
  for (u32 rank = 0; rank < launch->cluster; ++rank) {
    Block& block = blocks[rank];
    block.barrier = {0, size};
    block.acquired_at = 0;
    block.has_awaited_previous_kernel = false;
    for (Barrier& barrier : block.named) barrier = {};
    for (Warp& warp : block.warps) warp.barrier = {}, warp.alive = warp.synced_at = 0;
    memset(block.shared + DYNAMIC_SHARED_ADDRESS, 0xff, launch->shared_bytes);
    const Dim3 place = unravel(first_block + rank, launch->grid);
    for (int number = 0; number < size; ++number) {
      Thread& thread = threads[rank * size + number];
      thread.coordinates = {unravel(number, launch->block), place, launch->block, launch->grid};
      thread.id = 1 + (first_block + rank) * MAX_THREADS + number;
      thread.rank = rank, thread.number = number;
      thread.is_done = thread.has_fenced = false;
      thread.has_awaited_previous_kernel = !launch->starts_early;
      thread.waited_at = thread.acquired_at = thread.published_at = 0;
      thread.waits_on = nullptr, thread.awaited_barrier = nullptr;
      thread.copies.clear(), thread.stores.clear(), thread.products.clear();
      ++block.warps[number / 32].barrier.expected;
      block.warps[number / 32].alive |= 1u << number % 32;
    }
  }
}

// Each warp goes as far as it can, which is quick and finds most missing barriers.
bool run_warp(int first, int end) {
  bool has_run = false;
  for (bool again = true; again && !*message; has_run |= again) {
    again = false;
    for (int number = first; number < end && !*message; ++number) {
      current = &threads[number];
      if (current->is_done || (current->waits_on && *current->waits_on == current->waits_while))
        continue;
      current->waits_on = nullptr;
      switch_to(current->context, scheduler);
      again = true;
    }
  }
  return has_run;
}

// The thread that this wakes makes the copies land.
bool wake_a_thread_that_waits_for_copies(int count) {
  for (Thread* thread = threads; thread < threads + count; ++thread)
    if (thread->awaited_barrier && thread->awaited_barrier->copies_in_flight) {
      thread->waits_on = nullptr;
      return true;
    }
  return false;
}

// Asynchronous work ends only when no thread can run: first copies, and then wgmma. So a producer
// refills a stage at the first moment that the kernel's barriers let it.
void run_cluster(int size) {
  const int count = launch->cluster * size;
  bool was_at_standstill = false;
  while (cluster_barrier.expected && !*message) {
    bool has_run = false;
    for (int first = 0; first < count; first += 32)
      has_run |= run_warp(first, first + 32 < count ? first + 32 : count);
    if (has_run || wake_a_thread_that_waits_for_copies(count)) was_at_standstill = false;
    else if (was_at_standstill) strcpy(message, "its threads wait for each other for ever");
    else was_at_standstill = true, ++standstills;
  }
}

}  // namespace

void fail(const char* format, ...) {
  const int used = sprintf(message, "thread %d of block %u ", current->number,
                           (current->id - 1) / MAX_THREADS);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message + used, sizeof(message) - used, format, arguments);
  _longjmp(scheduler, 1);
}

void yield_while(const u32* word, u32 value) {
  current->waits_on = word, current->waits_while = value;
  switch_to(scheduler, current->context);
}

void wait_until_no_thread_can_run() { yield_while(&standstills, standstills); }

const Thread& thread_with_id(u32 id) {
  const u32 rank = (id - 1) / MAX_THREADS % launch->cluster;
  return threads[rank * volume(launch->block) + (id - 1) % MAX_THREADS];
}

extern "C" {

// Gives what went wrong, or an empty text.
const char* emu_launch(const Launch* given) {
  if (!stacks)
    stacks = (char*)mmap(nullptr, POOL * STACK_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (*message) threads_made = 0;  // they stopped in the middle of a kernel
  launch = given, *message = 0;
  const int size = volume(launch->block);
  while (threads_made < size * int(launch->cluster)) make_thread(threads_made++);
  begin_checks();
  forget_copies();
  for (u32 first = 0; first < volume(launch->grid) && !*message; first += launch->cluster) {
    start_cluster(first, size);
    run_cluster(size);
  }
  return message;
}

const Coordinates* emu_coordinates() { return &current->coordinates; }
void emu_fail(const char* why) { fail("finds that %s", why); }
void emu_sync_block() { arrive(my_block().barrier); }
void emu_sync_cluster() { arrive(cluster_barrier); }

void emu_await_previous_kernel() {
  current->has_awaited_previous_kernel = my_block().has_awaited_previous_kernel = true;
}

void emu_sync_warp() {
  arrive(my_warp().barrier);
  my_warp().synced_at = my_warp().barrier.passed_at;
}

void emu_named_barrier(unsigned number, int count, bool waits) {
  my_block().named[number].expected = count;
  arrive(my_block().named[number], waits);
  if (waits) current->waited_at = ++now;
}

const char* emu_exchange(const void* mine, int bytes, unsigned* lanes) {
  Warp& warp = my_warp();
  const int turn = warp.barrier.generation % 2, lane = current->number % 32;
  warp.given[turn] = (warp.barrier.arrived ? warp.given[turn] : 0) | 1u << lane;
  memcpy(warp.slots[turn][lane], mine, bytes);
  arrive(warp.barrier);
  if (lanes) *lanes = warp.given[turn];
  return warp.slots[turn][0];
}

}  // extern "C"
