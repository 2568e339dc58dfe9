// The layout of one KV head's part of a page. Both of attention's sums run along a vector, and
// neighbouring threads read neighbouring vectors, so loads are coalesced:
//   keys    [vector of dimensions][token]
//   values  [vector of tokens][dimension]
//   If the cache is q8, a float scale for each key follows, and then one for each value.
// Every number in a page is finite, so a stale one times a probability of zero is zero.
SIZE_CONSTANT(0, kCacheBits)

FN int per_vector() { return 128 / int(kCacheBits); }
FN int side_vectors() { return op.padded_size * kPage / per_vector(); }
FN int head_start(int page, int head) { return (page * op.key_heads + head) * op.head_vectors; }

// These three return indices of words.
FN int scales_at(int start) { return 4 * (start + 2 * side_vectors()); }
FN int key_at(int start, int token, int dimension) {
  return 4 * (start + dimension / per_vector() * kPage + token) +
         dimension % per_vector() * int(kCacheBits) / 32;
}
FN int value_at(int start, int token, int dimension) {
  return 4 * (start + side_vectors() + token / per_vector() * op.padded_size + dimension) +
         token % per_vector() * int(kCacheBits) / 32;
}
