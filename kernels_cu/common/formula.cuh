// The parts of a generated Formula: the element-wise work that follows a product or a draw.
//
// A kernel visits W neighbours along the last axis at a time. It calls `load<W>(at)` for several
// points first, so that their loads are in flight together, and then `apply<W>(at, inputs)`, which
// computes and stores. It passes its own values to `apply`, which also gives the first result, so
// that a kernel can store that by itself.
#pragma once
#include "common/failure.cuh"
#include "common/functions.cuh"
#include "common/vector.cuh"
#include "ptx/dependent_launch.cuh"

template <int RANK> struct Point { i64 index[RANK]; };

// Sets the axes FIRST to LAST of `at` from their row-major position.
template <int FIRST, int LAST, int RANK>
DEVICE void unravel(Point<RANK>& at, i64 position, const i64 (&shape)[RANK]) {
  UNROLL for (int axis = LAST; axis > FIRST; --axis) at.index[axis] = peel(position, shape[axis]);
  at.index[FIRST] = position;
}

template <int RANK> DEVICE i64 position(const Point<RANK>& at, int lane, const i64 (&steps)[RANK]) {
  i64 total = lane * steps[RANK - 1];
  UNROLL for (int axis = 0; axis < RANK; ++axis) total += at.index[axis] * steps[axis];
  return total;
}

// Where the next element along the last axis lies.
enum class Along { Same, Next, Strided };

template <class T, int RANK, Along ALONG> struct Operand {
  T* data;
  const i64 (&strides)[RANK];
  using Value = Unqualified<T>;

  DEVICE T* address(const Point<RANK>& at) const {
    i64 offset = 0;
    UNROLL for (int axis = 0; axis < RANK - 1; ++axis) offset += at.index[axis] * strides[axis];
    if constexpr (ALONG == Along::Next) offset += at.index[RANK - 1];
    if constexpr (ALONG == Along::Strided) offset += at.index[RANK - 1] * strides[RANK - 1];
    return data + offset;
  }

  template <int W> DEVICE Vector<Value, W> read(const Point<RANK>& at) const {
    const T* first = address(at);
    if constexpr (ALONG == Along::Next) {
      return load_vector<W>(first);
    } else {
      Vector<Value, W> result;
      UNROLL for (int lane = 0; lane < W; ++lane)
        result[lane] = first[ALONG == Along::Same ? 0 : lane * strides[RANK - 1]];
      return result;
    }
  }

  template <int W> DEVICE void write(const Point<RANK>& at, const Vector<Value, W>& values) const {
    T* first = address(at);
    if constexpr (ALONG == Along::Next) {
      store_vector(first, values);
    } else {
      UNROLL for (int lane = 0; lane < W; ++lane) first[lane * strides[RANK - 1]] = values[lane];
    }
  }
};

template <Along ALONG, class T, int RANK>
DEVICE Operand<T, RANK, ALONG> operand(T* data, const i64 (&strides)[RANK]) {
  return {data, strides};
}

// An operand with one more axis, which an index on the device picks from.
template <class T, int RANK> struct Table {
  Operand<T, RANK, Along::Strided> first_row;
  i64 extent, stride;

  DEVICE T* find(const Point<RANK>& at, int lane, i64 index, Failure* failure) const {
    const i64 row = checked_row(index, extent, failure);
    if (row < 0) return nullptr;
    return first_row.address(at) + lane * first_row.strides[RANK - 1] + row * stride;
  }

  DEVICE T read(const Point<RANK>& at, int lane, i64 index, Failure* failure) const {
    const T* element = find(at, lane, index, failure);
    return element ? *element : T{};
  }

  DEVICE void write(const Point<RANK>& at, int lane, Failure* failure, T value, i64 index,
                    bool is_last_write = true) const {
    T* element = find(at, lane, index, failure);
    if (element && is_last_write) *element = value;
  }
};

template <class T, int RANK>
DEVICE Table<T, RANK> table(T* data, const i64 (&strides)[RANK], i64 extent, i64 stride) {
  return {{data, strides}, extent, stride};
}
