// A consumer warp's work on each tile of keys: scores = q kᵀ, the softmax, and sums += weights v.
#pragma once
#include "attention/hopper/rings.cuh"
#include "attention/softmax.cuh"
#include "tile/ping_pong.cuh"

// Shared memory cannot feed both operands of a narrow product at full speed, so the first pieces of
// the queries may stay in registers.
constexpr int HELD = Config::HELD_PIECES, CHUNK = Config::VALUE_CHUNK;

struct Consumer {
  Rings rings;
  int warp;
  PingPongBarrier<(GROUPS > 1), GROUPS, 1> ping_pong{warp};
  u64 queries;
  u32 held[HELD + !HELD][KEY_SLICES][4];

  DEVICE void receive_queries() {
    const u32 stage = rings.q.await_filled();
    queries = QueryTile::describe(stage, warp / 4 * 64);
    UNROLL for (int piece = 0; piece < HELD; ++piece)
      UNROLL for (int slice = 0; slice < KEY_SLICES; ++slice)
        load_queries(held[piece][slice], at_shared_address(stage), warp, piece, slice);
  }

  DEVICE void start_scores(f32 (&scores)[SCORES], u32 stage) {
    const u64 keys = KeyTile::describe(stage, 0);
    int keep = 0;
    wgmma_begin();
    for_each_piece_product<PIECES>([&](int of_query, int of_key) {
      UNROLL for (int slice = 0; slice < KEY_SLICES; ++slice, keep = 1) {
        const u64 b = KeyTile::advance(keys, of_key, slice * 16);
        if (of_query < HELD) wgmma<Piece, false>(scores, held[of_query][slice], b, keep);
        else
          wgmma<Piece, false, false>(scores, QueryTile::advance(queries, of_query, slice * 16), b,
                                     keep);
      }
    });
    wgmma_commit();
  }

  template <int COUNT>
  DEVICE static void start_sums(f32 (&sums)[COUNT], const Weights& weights, u32 stage, int column,
                                int keep) {
    const u64 values = ValueTile::describe(stage, column);
    wgmma_begin();
    for_each_piece_product<PIECES>([&](int of_weight, int of_value) {
      UNROLL for (int slice = 0; slice < WEIGHT_SLICES; ++slice, keep = 1)
        wgmma<Piece, true>(sums, weights[of_weight][slice],
                           ValueTile::advance(values, of_value, slice * 16), keep);
    });
    wgmma_commit();
  }

  DEVICE static void pack(Weights& weights, f32 (&scores)[SCORES]) {
    OnlineSoftmax::pack(weights, scores);
    UNROLL for (auto& piece : weights) UNROLL for (auto& slice : piece) pin(slice);
  }

  DEVICE void multiply_keys(f32 (&scores)[SCORES]) {
    const u32 stage = rings.k.await_filled();
    ping_pong.take();
    start_scores(scores, stage);
    ping_pong.pass();
    wgmma_await<0>();
    pin(scores);
    rings.k.release();
  }

  // The main loop for operands of one piece. A tile's softmax runs while the tensor cores multiply
  // the previous tile's weights by its values. Tiles go from the last key to the first.
  DEVICE void attend_overlapped(f32 (&sums)[SUMS], OnlineSoftmax& softmax, const KeyRange& keys) {
    f32 scores[SCORES];
    Weights weights;
    // The prologue: the first tile's weights.
    int first = keys.end - TILE_N;
    multiply_keys(scores);
    softmax.weigh(scores, first);
    pack(weights, scores);
    NO_UNROLL while (first > keys.first) {
      first -= TILE_N;
      const u32 stage = rings.k.await_filled();
      ping_pong.take();
      start_scores(scores, stage);
      softmax.fade(sums), pin(sums);
      start_sums(sums, weights, rings.v.await_filled(), 0, 1);
      ping_pong.pass();
      wgmma_await<1>();
      pin(scores);
      rings.k.release();
      softmax.weigh(scores, first);
      pin(scores);
      wgmma_await<0>();
      pin(sums);
      rings.v.release();
      pack(weights, scores);
    }
    // The last tile's weights are still to be multiplied.
    rings.q.release();
    softmax.fade(sums), pin(sums);
    start_sums(sums, weights, rings.v.await_filled(), 0, 1);
    wgmma_await<0>();
    pin(sums);
    rings.v.release();
  }

  // The main loop for float32 in several pieces, which takes each tile's steps in order. Pieces
  // leave no registers for overlapping them, and keep the tensor cores busy for longer anyway.
  DEVICE void attend_in_pieces(f32 (&sums)[SUMS], OnlineSoftmax& softmax, const KeyRange& keys) {
    int first = keys.end;
    NO_UNROLL do {
      f32 scores[SCORES];
      Weights weights;
      first -= TILE_N;
      multiply_keys(scores);
      if (first <= keys.first) rings.q.release();
      softmax.weigh(scores, first);
      pack(weights, scores);
      const u32 stage = rings.v.await_filled();
      ping_pong.take();
      UNROLL for (int column = 0; column < 2 * SUMS; column += CHUNK) {
        const bool is_last = column + CHUNK == 2 * SUMS;
        f32 step[CHUNK / 2];
        start_sums(step, weights, stage, column, 0);
        if (is_last) ping_pong.pass();
        wgmma_await<0>();
        pin(step);
        if (is_last) rings.v.release();
        softmax.fade_and_add(sums + column / 2, step);
        pin(sums);
      }
    } while (first > keys.first);
  }

  DEVICE void consume(const Parameters& p) {
    for_each_work(p, [&](const Work& work) {
      OnlineSoftmax softmax(p, work.head, work.first_query + warp * 16, work.length);
      f32 sums[SUMS] = {};
      pin(sums);
      receive_queries();
      if constexpr (PIECES == 1) attend_overlapped(sums, softmax, work.keys);
      else attend_in_pieces(sums, softmax, work.keys);
      softmax.finish(sums);
    });
    // Take the last turn that was passed on, so that no barrier is left with a pending arrival.
    if (warp < 4) ping_pong.take();
  }
};
