// The first bad index or matrix of a submission. The host raises it at the wait.
#pragma once
#include "common/types.cuh"

// In place of an extent, with the matrix's number in its batch. engine/errors.py has them too.
constexpr i64 SINGULAR = -1, INDEFINITE = -2;

struct Failure {
  u64 sites;  // a bit for each that has failed
  i64 index, extent;
};

// The host numbers the launches that may fail, to learn which results are lost. It adds that number,
// the site, to the aligned address that it gives each of them. engine/ir/chain.py has the count too.
constexpr u64 SITE_COUNT = 64;

DEVICE void report(Failure* address_and_site, i64 index, i64 extent) {
  const u64 site = u64(address_and_site) % SITE_COUNT;
  Failure* failure = (Failure*)(u64(address_and_site) - site);
  if (atomicOr(&failure->sites, 1ull << site) == 0) {
    failure->index = index;
    failure->extent = extent;
  }
}

// The row that an index picks from `extent` rows, or -1 once it has been reported.
DEVICE i64 checked_row(i64 index, i64 extent, Failure* failure) {
  if (index >= -extent && index < extent) return index < 0 ? index + extent : index;
  report(failure, index, extent);
  return -1;
}
