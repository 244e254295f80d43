// The producer, which keeps the rings filled. It is one warp if TMA can copy the operands.
// Otherwise it is a warpgroup that loads them, and splits float32 into pieces.
#pragma once
#include "attention/hopper/rings.cuh"

// Fills the ring's next stage through TMA. Along an axis that its operand broadcasts, a tensor map
// has only index 0.
template <class T, int... REST>
DEVICE void fetch(Ring<T, REST...>& ring, const TensorMap& map, const Heads& heads, u32 batch,
                  u32 head, int first) {
  const u32 to = ring.await_emptied();
  if (elect_one()) {
    barrier_arrive_expecting(ring.filled(), T::BYTES);
    UNROLL for (int box = 0; box < T::BOXES; ++box)
      load_box(to + box * T::BOX_BYTES, map, ring.filled(), box * BOX, first,
               heads.head_stride ? head : 0, heads.batch_stride ? batch : 0);
  }
  ring.advance();
}

// Fills the ring's next stage through registers.
template <int DIM, class T, int... REST>
DEVICE void copy(Ring<T, REST...>& ring, const Element* head, i64 stride, int first, int end) {
  const TileCopy<T, DIM, PRODUCER_THREADS> tile = {head, stride, end};
  tile.copy(first, [&] { return at_shared_address(ring.await_emptied()); });
  publish_to_tma();
  barrier_arrive(ring.filled());
  if constexpr (!is_same<T, QueryTile>) tile.prefetch(first - TILE_N);
  ring.advance();
}

template <class P> DEVICE void produce(const P& p, Rings rings) {
  for_each_work(p, [&](const Work& work) {
    const Head head = work.head;
    const u32 key_head = head.key_head(p);
    if constexpr (Config::USES_TMA)
      fetch(rings.q, p.maps[0], p.q, head.batch, head.number, work.first_query);
    else
      copy<KEY_DIM>(rings.q, head.in(p.q, head.number), p.q.token_stride, work.first_query,
                    p.queries);
    int first = work.keys.end;
    NO_UNROLL for (int left = tiles_in(work.keys); left > 0; --left) {
      first -= TILE_N;
      if constexpr (Config::USES_TMA) {
        fetch(rings.k, p.maps[1], p.k, head.batch, key_head, first);
        fetch(rings.v, p.maps[2], p.v, head.batch, key_head, first);
      } else {
        copy<KEY_DIM>(rings.k, head.in(p.k, key_head), p.k.token_stride, first, work.keys.end);
        copy<VALUE_DIM>(rings.v, head.in(p.v, key_head), p.v.token_stride, first, work.keys.end);
      }
    }
  });
}
