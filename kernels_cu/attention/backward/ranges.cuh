// Which tokens of the other side a query or a key is paired with.
#pragma once
#include "attention/backward/statistics.cuh"

// Queries or keys, from `first` up to but not including `end`. See KeyRange for `is_plain`.
using TokenRange = KeyRange;

// The queries that causality, the window and the length let see any key from `first` to `last`.
DEVICE TokenRange queries_of(const Parameters& p, int first, int last, int length) {
  TokenRange queries = {0, int(p.queries)};
  const int lag = length - int(p.queries);  // query i sees the keys up to i + lag
  if constexpr (Config::CAUSAL) queries.first = max(first - lag, 0);
  if constexpr (Config::HAS_WINDOW) queries.end = lesser<i64>(p.window + last - lag, p.queries);
  return first < length && queries.first < queries.end ? queries : TokenRange{0, 0};
}

// The queries that see a key, or the keys that a query sees, given a mask. A token that does not
// exist gets the range of the last one.
template <bool OF_KEYS, class P>
DEVICE TokenRange partners_of(const P& p, Head head, int token, int length) {
  token = min(token, token_count<OF_KEYS>(p) - 1);
  if constexpr (OF_KEYS && Config::HAS_MASK) {
    const TokenRange band = queries_of(p, token, token, length);
    const auto unmasked = load_vector<4>(row_of(p.query_ranges, head.batch, head.number, token));
    return {max(band.first, unmasked[0]), min(band.end, unmasked[1]), unmasked[2] != 0};
  } else {
    return head.keys_of(p, token, length);
  }
}

// The same, except that a key's range covers the queries of all the heads that share the key. An
// empty range is {INT_MAX, 0}, so that ranges can be joined by min and max.
template <bool OF_KEYS, class P>
DEVICE TokenRange all_partners_of(const P& p, Head head, int token, int length) {
  u32 heads = 1;
  if constexpr (OF_KEYS && Config::HAS_MASK)
    if (p.query_ranges.head_stride)
      heads = p.heads_per_key_head, head.number -= head.number % heads;
  TokenRange all = {0x7fffffff, 0};
  NO_UNROLL for (; heads; --heads, ++head.number) {
    const TokenRange its = partners_of<OF_KEYS>(p, head, token, length);
    if (its.first < its.end) all.first = min(all.first, its.first), all.end = max(all.end, its.end);
  }
  return all;
}

// Whether a mask leaves this token with no partner, as it does padding. Such a token may hold
// anything.
template <bool OF_KEYS>
DEVICE bool is_hidden(const Parameters& p, Head head, int token, int length) {
  if constexpr (Config::HAS_MASK) return all_partners_of<OF_KEYS>(p, head, token, length).end == 0;
  else return false;
}
