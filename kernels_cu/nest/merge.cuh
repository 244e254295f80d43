// Merges the accumulators (states) of the threads that share a reduction. The order is fixed, so
// the result has the same bits on every run, and every one of those threads ends with it. These
// functions contain barriers and shuffles, so all threads of the block, or of the cluster, must
// call them.
#pragma once
#include "common/across_lanes.cuh"
#include "nest/indices.cuh"
#include "ptx/cluster.cuh"
#include "ptx/shared_memory.cuh"

constexpr int MERGE_BYTES = 16 << 10;  // the most dynamic shared memory that a merge takes

// A butterfly of shuffles among LANES threads of one warp, whose indices are APART from each other.
template <int LANES, int APART, class State> DEVICE void merge_in_warp(State& state) {
  UNROLL for (int distance = 1; distance < LANES; distance *= 2)
    state.merge(shuffle_xor(state, distance * APART));
}

// Merges each of COUNT states among LANES threads, whose indices are APART from each other. IN_WARP
// of those threads lie in one warp, and merge first. If they span several warps (PARTS), one thread
// of each warp then writes its state to shared memory, and every warp merges all of those. The
// shared memory holds AT_ONCE of the COUNT states at a time.
template <int LANES, int APART, int THREADS, class State, int COUNT>
DEVICE void merge_lanes(State (&states)[COUNT]) {
  constexpr int IN_WARP = APART >= WARP ? 1 : lesser(LANES, WARP / APART), PARTS = LANES / IN_WARP;
  EACH(i, COUNT, 1) merge_in_warp<IN_WARP, APART>(states[i]);
  if constexpr (PARTS > 1) {
    constexpr int SLOTS = THREADS / IN_WARP, AT_ONCE = MERGE_BYTES / (SLOTS * sizeof(State));
    const int lane = threadIdx.x / APART % LANES, in_warp = lane % IN_WARP;
    State* parts = reinterpret_cast<State*>(dynamic_shared()) + threadIdx.x % APART +
                   threadIdx.x / (APART * LANES) * (APART * PARTS);
    EACH(first, COUNT, AT_ONCE) {
      const int count = lesser(AT_ONCE, COUNT - first);
      __syncthreads();  // an earlier merge may still be reading
      if (in_warp == 0)
        EACH(i, count, 1) parts[i * SLOTS + lane / IN_WARP * APART] = states[first + i];
      __syncthreads();
      EACH(i, count, 1) {
        const State* mine = parts + i * SLOTS + in_warp % PARTS * APART;
        State state = *mine;
        EACH(part, PARTS - IN_WARP, IN_WARP) state.merge(mine[(part + IN_WARP) * APART]);
        merge_in_warp<lesser(IN_WARP, PARTS), APART>(state);
        states[first + i] = state;
      }
    }
  }
}

// Merges states among the BLOCKS of a cluster. Each block writes its own into the shared memory of
// all of them, so all must have started, and all threads of a block must hold the same states. No
// barrier protects that memory from being reused. So each reduction passes its own NUMBER, which
// gives it memory of its own, and may be merged only once.
template <int BLOCKS, int NUMBER, class State, int COUNT>
DEVICE void merge_blocks(State (&states)[COUNT]) {
  alignas(u64) alignas(State) __shared__ u64 words[BLOCKS * ceil_div<int>(sizeof(states), 8)];
  State* of_block = reinterpret_cast<State*>(words);
  State* mine = of_block + blockIdx.x % BLOCKS * COUNT;
  if (threadIdx.x < BLOCKS) EACH(i, COUNT, 1) *in_block(mine + i, threadIdx.x) = states[i];
  sync_cluster();
  EACH(i, COUNT, 1) {
    states[i] = of_block[i];
    EACH(block, BLOCKS - 1, 1) states[i].merge(of_block[(block + 1) * COUNT + i]);
  }
}
