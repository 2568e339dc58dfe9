// A tile is the queries that one workgroup takes of an item. They all read the same KV head, so
// under GQA the keys and values are loaded once for several heads.
CONST int kSplit = 128;
CONST int kPagesInSplit = 8;

struct Tile {
  int key_head;  // It counts within the bound part of the cache.
  int skipped;   // Earlier tiles take this many of the item's queries.
  int queries;
  int first_query;  // This is an index into the prepared queries.
  int first_slot;
  int visible_at;
  int pages_at;
  int first_page;  // These two bound the pages that any query sees.
  int last_page;
  int first_split;  // These two bound the KV splits that this dispatch takes.
  int end_split;
};

// The tile's spare places repeat its last query.
FN int place_in_item(Tile tile, int query) { return tile.skipped + min(query, tile.queries - 1); }
FN int row_in_item(Tile tile, int query) { return place_in_item(tile, query) / op.heads.per_key; }

// The host works out the mask. Neither bound may fall from one row to the next.
FN int visible_word(Tile tile, int query, int word) {
  return table[tile.visible_at + row_in_item(tile, query) * kVisibleWords + word];
}
FN int first_visible(Tile tile, int query) { return visible_word(tile, query, kVisibleFirst); }
FN int last_visible(Tile tile, int query) { return visible_word(tile, query, kVisibleLast); }

FN int head_of(Tile tile, int query) {
  const int first_head = (op.heads.first_key_head + tile.key_head) * op.heads.per_key;
  return first_head + place_in_item(tile, query) % op.heads.per_key;
}
FN int slot_of(Tile tile, int query) {
  return slot_at(tile.first_slot + row_in_item(tile, query), head_of(tile, query));
}

FN Tile open_tile(int index, int key_head, int skipped, int capacity) {
  const int item = table[mask_at() + kMaskItemsAt] + index * kItemWords;
  const int row = table[item + kItemFirstRow];
  const int pass = table[item + kItemPass];
  Tile tile;
  tile.key_head = key_head;
  tile.skipped = skipped;
  tile.queries = min(table[item + kItemRows] * op.heads.per_key - skipped, capacity);
  tile.first_query = query_index(pass, key_head, row, skipped);
  tile.first_slot = table[item + kItemFirstSlot];
  tile.visible_at = table[item + kItemVisibleAt];
  tile.pages_at = block_table_at(table[row_at(row) + kRowRunAt], pass);
  tile.first_page = first_visible(tile, 0) / kPage;
  tile.last_page = max(last_visible(tile, tile.queries - 1), 0) / kPage;
  tile.first_split = table[item + kItemFirstSplit] + op.first_split;
  tile.end_split = min(table[item + kItemEndSplit], tile.first_split + kRoundSplits);
  return tile;
}

FN bool has_work(Tile tile) { return tile.queries > 0 && tile.first_split < tile.end_split; }
FN bool is_held(Tile tile, int page) { return page >= tile.first_page && page <= tile.last_page; }
