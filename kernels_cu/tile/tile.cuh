// One step of K of an operand in shared memory, as TMA lays it out and the tensor cores read it.
#pragma once
#include "ptx/tma.cuh"
#include "ptx/wgmma.cuh"

// A tile holds its PIECES one after the other. Each is a few swizzled TMA boxes, side by side along
// the contiguous axis, which is K or, if MN_MAJOR, the rows. A line is one row of a box.
// If SHARERS blocks of a cluster need the same tile, each fetches a share and multicasts it.
template <class T, int ROWS, int STEP_K, int PIECES, bool MN_MAJOR, int SHARERS = 1> struct Tile {
  static constexpr int LINE_BYTES = MN_MAJOR ? 128 : lesser<int>(128, STEP_K * sizeof(T));
  static constexpr int LINE = LINE_BYTES / sizeof(T), BOXES = (MN_MAJOR ? ROWS : STEP_K) / LINE;
  static constexpr int LINES = MN_MAJOR ? STEP_K : ROWS, BOX_BYTES = LINES * LINE_BYTES;
  static constexpr int PIECE_BYTES = BOXES * BOX_BYTES, BYTES = PIECES * PIECE_BYTES;

  DEVICE static void fetch(u32 to, const TensorMap& map, u32 barrier, int row, int k, int batch,
                           int rank) {
    const int first_line = SHARERS > 1 ? rank * (LINES / SHARERS) : 0;
    UNROLL for (int piece = 0; piece < PIECES; ++piece) {
      UNROLL for (int box = 0; box < BOXES; ++box) {
        const u32 at = to + piece * PIECE_BYTES + box * BOX_BYTES + first_line * LINE_BYTES;
        const int x = (MN_MAJOR ? row : k) + box * LINE, y = (MN_MAJOR ? k : row) + first_line;
        if constexpr (SHARERS > 1)
          multicast_box<SHARERS>(at, map, barrier, x, y, batch * PIECES + piece);
        else load_box(at, map, barrier, x, y, batch * PIECES + piece);
      }
    }
  }

  // The wgmma descriptor of the tile at `address`, from `row` on.
  DEVICE static u64 describe(u32 address, int row) {
    const int offset = MN_MAJOR ? row / LINE * BOX_BYTES : row * LINE_BYTES;
    return describe_operand<LINE_BYTES>(address + offset, MN_MAJOR ? BOX_BYTES : 16);
  }

  // Moves a descriptor to another piece and K. Its lowest bits are the address, in units of 16
  // bytes.
  DEVICE static u64 advance(u64 description, int piece, int k) {
    const u32 units = (piece * PIECE_BYTES + place(0, k)) / 16;
    return with_low_half(description, u32(description) + units);
  }

  // The byte offset of an element within a piece.
  DEVICE static constexpr u32 place(u32 row, u32 k) {
    return MN_MAJOR ? place_in_line(k, row) : place_in_line(row, k);
  }
  DEVICE static constexpr u32 place_in_line(u32 line, u32 along) {
    return along / LINE * BOX_BYTES + line * LINE_BYTES +
           (along % LINE * u32(sizeof(T)) ^ line % 8 * LINE_BYTES / 128 * 16);
  }

  // The element that lies `rows` and `k` beyond the offset `from`. The move must have no bits in
  // common with the row and K of `from`. The swizzle is an XOR, so then only the part of the move
  // within eight lines takes an instruction, and the rest is a constant offset.
  DEVICE static T* at(u8* stage, u32 from, u32 rows, u32 k) {
    return moved(stage, from, place(rows, k));
  }
  DEVICE static T* moved(u8* stage, u32 from, u32 move) {
    const u32 within = move % (8 * LINE_BYTES);
    return reinterpret_cast<T*>(stage + (from ^ within) + (move - within));
  }
};
