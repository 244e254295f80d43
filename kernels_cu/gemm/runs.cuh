// How pack.cu and scale.cu read an operand: in runs of eight values of K.
#pragma once
#include "tile/pieces.cuh"

using Element = Config::Element;
constexpr int RUN = 8;
using Run = Vector<Element, RUN>;

// A launch has one job for each operand, which takes the blocks from its `first_block` on.
DEVICE const Job& job_of_block(const Parameters& p) {
  int number = 0;
  UNROLL for (int i = 1; i < Config::JOBS; ++i) number += blockIdx.x >= p.jobs[i].first_block;
  return p.jobs[number];
}

// Values past the operand's edges are zeros.
DEVICE Run load_run(const Job& job, i64 batch, i64 row, i64 k) {
  Run values = {};
  if (batch >= job.batch || row >= job.rows) return values;
  const Element* from = job.data + batch * job.batch_stride + row * job.row_stride;
  if (job.in_vectors && k + RUN <= job.k) return load_vector<RUN>(from + k);
  const int left = job.k - k;
  from += k * job.k_stride;
  UNROLL for (int i = 0; i < RUN; ++i, from += job.k_stride)
    if (i < left) values[i] = *from;
  return values;
}
