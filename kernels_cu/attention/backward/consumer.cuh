// A consumer warp's work on each streamed tile. With R and R' for the resident operands, and T and
// T' for the streamed ones:
//
//   scores = R Tᵀ and dP = R' T'ᵀ, which the softmax turns into P and dS
//   first sums += dS T, which are dq or dk
//   second sums += P T', which are dv, and only if FOR_KEYS
#pragma once
#include "attention/backward/store.cuh"
#include "ptx/mma.cuh"
#include "tile/ping_pong.cuh"

constexpr int STEP_BUFFERS = Config::STEP_BUFFERS;
constexpr bool SCORES_TAKE_TURNS = GROUPS > 1 && Config::TURNS > 0;
constexpr bool SUMS_TAKE_TURNS = GROUPS > 1 && Config::TURNS > 1;

// One resident operand, as the A of its products. It stays in shared memory. Holding it in
// registers would be a little quicker, but ptxas can give those registers to another product's A
// in mid-loop.
template <int OPERAND> struct Resident {
  static constexpr int SLICES = ceil_div(DIM_OF<OPERAND>, 16);
  using Rows = TokenTile<OPERAND, TILE_M>;
  using Columns = TokenTile<OPERAND, TILE_N>;
  u64 rows;

  DEVICE Resident(ResidentStage stage, int warp)
      : rows(Rows::describe(stage.tile<OPERAND>(), warp / 4 * 64)) {}

  // Starts the dot products of its tokens with those of a streamed tile.
  DEVICE void start_products(Scores& products, StreamedStage stage) const {
    const u64 columns = Columns::describe(stage.tile<OPERAND>(), 0);
    int keep = 0;
    wgmma_begin();
    for_each_piece_product<PIECES>([&](int of_row, int of_column) {
      UNROLL for (int slice = 0; slice < SLICES; ++slice, keep = 1) {
        const u64 b = Columns::advance(columns, of_column, slice * 16);
        wgmma<Piece, false, false>(products, Rows::advance(rows, of_row, slice * 16), b, keep);
      }
    });
    wgmma_commit();
  }
};

// Starts the weighted sums of the streamed OPERAND, for 2 * COUNT columns from `column` on.
template <int OPERAND, int COUNT>
DEVICE void start_weighted_sums(f32 (&sums)[COUNT], const Weights<OPERAND>& weights,
                                StreamedStage stage, int column, int keep) {
  using T = SummedTile<OPERAND>;
  const u64 tokens = T::describe(stage.tile<OPERAND>(), column);
  wgmma_begin();
  for_each_piece_product<PIECES>([&](int of_weight, int of_token) {
    UNROLL for (int slice = 0; slice < WEIGHT_SLICES; ++slice, keep = 1)
      wgmma<Piece, true>(sums, weights.pieces[of_weight][slice],
                         T::advance(tokens, of_token, slice * 16), keep);
  });
  wgmma_commit();
}

using PingPong = PingPongBarrier<SCORES_TAKE_TURNS, GROUPS, 1>;

// A warp's state while it takes one resident tile through all its streamed tiles.
struct Consumer {
  Work work;
  StageRing<false>& ring;
  PingPong ping_pong;
  SoftmaxGradient softmax;
  ResidentStage resident;
  Resident<0> first{resident, ping_pong.warp};
  Resident<1> second{resident, ping_pong.warp};
  Sums<0> first_sums = {};
  Sums<1> second_sums = {};
  Weights<0> first_weights;   // dS
  Weights<1> second_weights;  // P

  DEVICE void pin_sums() {
    pin(first_sums.values);
    if constexpr (FOR_KEYS) pin(second_sums.values);
  }

  // Computes a tile's weights. `start_earlier` may start other products in the same turn, and
  // `finish_earlier` runs once those have ended.
  template <class Start, class Finish>
  DEVICE void find_weights(StreamedStage stage, Start start_earlier, Finish finish_earlier) {
    Scores scores, gradients;
    const bool is_plain = softmax.is_plain(work);
    ping_pong.take();
    start_earlier();
    first.start_products(scores, stage);
    second.start_products(gradients, stage);
    ping_pong.pass();
    wgmma_await<1>();
    pin(scores);
    finish_earlier();
    softmax.weigh(softmax.p, scores, stage, work, is_plain);
    pin(scores);
    wgmma_await<0>();
    pin(gradients);
    if (work.steps_left == 1) resident.release();
    softmax.differentiate(gradients, scores, stage, work);
    first_weights.pack(gradients, stage);
    if constexpr (FOR_KEYS) second_weights.pack(scores, stage);
  }
  DEVICE void find_weights(StreamedStage stage) { find_weights(stage, [] {}, [] {}); }

  // Operands of one piece are summed in the tensor cores.
  DEVICE void start_sums(StreamedStage stage) {
    start_weighted_sums(first_sums.values, first_weights, stage, 0, 1);
    if constexpr (FOR_KEYS) start_weighted_sums(second_sums.values, second_weights, stage, 0, 1);
  }

  // Tensor cores truncate as they add, and each tile has its own factors. So scaled operands are
  // summed in *steps* of one tile and BOX columns, which are then added with ordinary rounding.
  DEVICE void add_steps(StreamedStage stage) {
    constexpr int FIRST_STEPS = PADDED_DIM<0> / BOX;
    constexpr int STEPS = FIRST_STEPS + (FOR_KEYS ? PADDED_DIM<1> / BOX : 0);
    f32 buffers[STEP_BUFFERS][BOX / 2];
    const auto start = [&](int step) {
      auto& buffer = buffers[step % STEP_BUFFERS];
      if (step < FIRST_STEPS) start_weighted_sums(buffer, first_weights, stage, step * BOX, 0);
      else start_weighted_sums(buffer, second_weights, stage, (step - FIRST_STEPS) * BOX, 0);
      if (SUMS_TAKE_TURNS && step == STEPS - 1) ping_pong.pass();
    };
    UNROLL for (int step = 0; step < lesser(STEP_BUFFERS, STEPS); ++step) start(step);
    UNROLL for (int step = 0; step < STEPS; ++step) {
      auto& buffer = buffers[step % STEP_BUFFERS];
      if (step == STEPS - 1) wgmma_await<0>(), stage.release();
      else wgmma_await<STEP_BUFFERS - 1>();
      pin(buffer);
      const bool is_first = step < FIRST_STEPS;
      const f32* factors = is_first ? first_weights.factors : second_weights.factors;
      f32* sums = is_first ? first_sums.values + step * BOX / 2
                           : second_sums.values + (step - FIRST_STEPS) * BOX / 2;
      UNROLL for (int i = 0; i < BOX / 2; ++i)
        sums[i] = fma(buffer[i], factors[row_of_score(i)], sums[i]);
      pin_sums();
      if (step + STEP_BUFFERS < STEPS) start(step + STEP_BUFFERS);
    }
  }

  // The main loop that finishes each tile before it starts the next.
  DEVICE void run_in_order() {
    NO_UNROLL do {
      const StreamedStage stage = ring.await_filled();
      find_weights(stage);
      if constexpr (SUMS_TAKE_TURNS) ping_pong.take();
      if constexpr (IS_SCALED) {
        add_steps(stage);
      } else {
        start_sums(stage);
        if constexpr (SUMS_TAKE_TURNS) ping_pong.pass();
        wgmma_await<0>();
        pin_sums();
        stage.release();
      }
    } while (work.advance());
  }

  // The main loop that starts a tile's sums together with the next tile's scores. It takes more
  // registers, but gives the other warpgroup one long stretch for its softmax.
  DEVICE void run_pipelined() {
    StreamedStage previous = ring.await_filled();
    find_weights(previous);
    NO_UNROLL while (work.advance()) {
      const StreamedStage stage = ring.await_filled();
      find_weights(stage, [&] { start_sums(previous); }, [&] { pin_sums(), previous.release(); });
      previous = stage;
    }
    start_sums(previous);
    wgmma_await<0>();
    pin_sums();
    previous.release();
  }
};

DEVICE void consume(const Parameters& p, Rings rings, int warp) {
  static_assert(!(Config::IS_PIPELINED && IS_SCALED) && STEP_BUFFERS <= 2);
  const PingPong ping_pong(warp);
  for_each_work(p, [&](const Work& work) {
    const int first_row = work.first_row + warp * 16;
    Consumer consumer = {work, rings.streamed, ping_pong, SoftmaxGradient(p, work.head, first_row),
                         rings.resident.await_filled()};
    consumer.pin_sums();
    if constexpr (Config::IS_PIPELINED) consumer.run_pipelined();
    else consumer.run_in_order();
    finish(p, consumer.work, first_row, consumer.first_sums, consumer.second_sums);
  });
  // Take the last turn that was passed on, so that no barrier is left with a pending arrival.
  if (warp < 4) ping_pong.take();
}
