// The producer, one warp that keeps both rings filled. `p.maps` has the tensor maps of the two
// resident operands, and then those of the two streamed ones.
#pragma once
#include "attention/backward/rings.cuh"
#include "ptx/async_copy.cuh"

// Along an axis that its operand broadcasts, a map has only index 0, and its step is 0.
template <int OPERAND, bool IS_RESIDENT>
DEVICE void fetch_operand(const Parameters& p, Stage<IS_RESIDENT> stage, Head head, int first) {
  using T = TokenTile<OPERAND, Stage<IS_RESIDENT>::TOKENS>;
  constexpr int MAP = (IS_RESIDENT ? 0 : 2) + OPERAND;
  const u32 number = IS_RESIDENT == FOR_KEYS ? head.key_head(p) : head.number;
  const u32 plane = number * u32(p.head_steps[MAP]), batch = head.batch * u32(p.batch_steps[MAP]);
  const u32 to = stage.template tile<OPERAND>();
  UNROLL for (int piece = 0; piece < PIECES; ++piece)
    UNROLL for (int box = 0; box < T::BOXES; ++box)
      load_box(to + piece * T::PIECE_BYTES + box * T::BOX_BYTES, p.maps[MAP], stage.filled(),
               box * BOX, first, plane + piece, batch);
}

template <bool IS_RESIDENT>
DEVICE void fetch(const Parameters& p, Stage<IS_RESIDENT> stage, Head head, int first) {
  if (elect_one()) {
    barrier_arrive_expecting(stage.filled(), Stage<IS_RESIDENT>::TOKENS * TOKEN_BYTES);
    fetch_operand<0>(p, stage, head, first);
    fetch_operand<1>(p, stage, head, first);
  }
}

// A token that does not exist gets zeros, as it does from TMA.
template <class P>
DEVICE void fetch_statistics(const P& p, StreamedStage stage, Head head, int first) {
  const u32 tokens = token_count<!FOR_KEYS>(p);
  const f32* from = statistic<!FOR_KEYS>(p, head, FIRST_PLANE);
  UNROLL for (int plane = FIRST_PLANE; plane < END_PLANE; ++plane, from += tokens) {
    UNROLL for (int done = 0; done < TILE_N; done += WARP) {
      const int column = done + threadIdx.x % WARP;
      const bool exists = u32(first + column) < tokens;
      copy_async<4>(reinterpret_cast<u8*>(stage.statistics(plane) + column),
                    from + (exists ? first + column : 0), exists ? 4 : 0);
    }
  }
  arrive_after_copies(stage.filled());
}

template <class P> DEVICE void produce(const P& p, Rings rings) {
  for_each_work(p, [&](Work work) {
    fetch(p, rings.resident.await_emptied(), work.head, work.first_row);
    NO_UNROLL do {
      const StreamedStage stage = rings.streamed.await_emptied();
      fetch(p, stage, work.head, work.first_column);
      if constexpr (STREAMS_STATISTICS) fetch_statistics(p, stage, work.head, work.first_column);
    } while (work.advance());
  });
  if constexpr (STREAMS_STATISTICS) commit_copies(), await_copies<0>();
}
