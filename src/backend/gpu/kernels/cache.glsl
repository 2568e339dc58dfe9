// The layout of one KV head's part of a page, and of the prepared queries. A head is padded with
// zeros to whole strips. One strip of a page is an operand of a tensor core, and its tokens are
// neighbours, so loads by token are coalesced too:
//   keys    [strip][token][dimension]
//   values  [strip][token][dimension]
//   If the cache is q8, a float scale for each key follows, and then one for each value.
// In latent attention, a query's strips run on past the keys' and meet those of the values.
// Every number in a page is finite, so a stale one times a probability of zero is zero.
CONSTANT(0, kCacheBits)

FN int key_strips() { return strips_of(op.heads.key_size); }
FN int value_strips() { return strips_of(op.heads.value_size); }
FN int strip_vectors() { return kPage * kStripSize * int(kCacheBits) / 128; }

// These two return indices of vectors. `key_head` counts within the bound part.
FN int head_start(int page, int key_head) {
  return page * op.heads.page_vectors + op.heads.first_vector + key_head * op.heads.head_vectors;
}
FN int scales_start(int start) { return start + (key_strips() + value_strips()) * strip_vectors(); }

// An octet is 8 dimensions of a token. Those of the value follow those of the key.
FN int octet_in_head(int token, int octet) { return (octet / 2 * kPage + token) * 2 + octet % 2; }

FN int block_table_at(int run, int pass) { return table[run + kRunPagesAt + kPasses * op.heads.cache_group + pass]; }

FN int query_index(int pass, int key_head, int row, int member) {
  const int first_head = pass * op.heads.count + (op.heads.first_key_head + key_head) * op.heads.per_key;
  return first_head * op.heads.chunk_rows + row * op.heads.per_key +
         member;
}
