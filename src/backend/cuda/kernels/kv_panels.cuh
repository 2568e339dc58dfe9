// Streams a tile's keys and values through a ring of stages in shared memory, by cp.async. A panel
// is 64 dimensions of the 128 positions of a KV split, as [page][strip][token][dimension]. Each
// split has its key panels and then its value panels, so any head size takes the same memory.
SIZE_CONSTANT(0, kBits)
CONST bool kIsQ8 = kBits == 8;
CONST int kStripVectors = 2 * kBits;
CONST int kPageVectors = kPanelStrips * kStripVectors;
CONST int kPanelVectors = kPagesInSplit * kPageVectors;
// In a q8 cache, each page's scales come with the last key panel, and lie behind it.
CONST int kScaleVectors = 2 * kPage / 4;
CONST int kStageVectors = kPanelVectors + (kIsQ8 ? kPagesInSplit * kScaleVectors : 0);
CONST uint kPageThreads = kThreads / kPagesInSplit;

int key_panels;
int value_panels;

// The state of the loads, which run ahead. Each thread copies from one page of a split, which is -1
// if no query sees it.
int loading_split;
int loading_panel;
int loading_start;
int next_page;
int loading_stage;
int reading_stage;

FN int lane() { return int(THREAD % 32u); }
FN uvec4* stage(int index) {
  return reinterpret_cast<uvec4*>(dynamic_shared()) + index * kStageVectors;
}
FN int stage_after(int index) { return index == kAttentionStages - 1 ? 0 : index + 1; }

// ldmatrix reads the same half of a strip for 8 tokens. This puts those in different banks.
FN int swizzled(int vector) { return kIsQ8 ? vector : vector ^ (vector >> 3 & 1); }

FN int own_page(const Tile& tile, int split) {
  const int page = split * kPagesInSplit + int(THREAD / kPageThreads);
  return split < tile.end_split && is_held(tile, page) ? table[tile.pages_at + page] : -1;
}

// The block table is read a split ahead, so that no copy waits for it.
FN void start_split(const Tile& tile, int split) {
  loading_split = split;
  loading_panel = 0;
  loading_start = next_page < 0 ? -1 : head_start(next_page, tile.key_head);
  next_page = own_page(tile, split + 1);
}

// Zeros take the place of pages that no query sees, and of strips past the head's end.
FN void copy_panel() {
  const bool is_key = loading_panel < key_panels;
  const int first_strip = (is_key ? loading_panel : loading_panel - key_panels) * kPanelStrips;
  const int strips = loading_start < 0 ? 0 : (is_key ? op.heads.query_strips : value_strips()) - first_strip;
  const uint page = THREAD / kPageThreads;
  const uint vector = THREAD % kPageThreads;
  const uvec4* const head = cache.start + (max(loading_start, 0) + vector);
  const uvec4* const from = head + ((is_key ? 0 : key_strips()) + first_strip) * kStripVectors;
  uvec4* const to = stage(loading_stage) + page * kPageVectors + swizzled(vector);
  UNROLL for (int at = 0; at < kPageVectors; at += kPageThreads) {
    copy_async(to + at, from + at, at / kStripVectors < strips);
  }
  if (kIsQ8 && loading_panel == key_panels - 1 && vector < kScaleVectors) {
    copy_async(stage(loading_stage) + kPanelVectors + page * kScaleVectors + vector,
               head + scales_start(0), loading_start >= 0);
  }
}

FN void load_next_panel(const Tile& tile) {
  if (loading_split < tile.end_split) {
    copy_panel();
    loading_stage = stage_after(loading_stage);
    if (++loading_panel == key_panels + value_panels) start_split(tile, loading_split + 1);
  }
  commit_copies();
}

FN void start_panels(const Tile& tile) {
  next_page = own_page(tile, tile.first_split);
  start_split(tile, tile.first_split);
  loading_stage = 0;
  reading_stage = -1;
  for (int filled = 0; filled < kAttentionStages; ++filled) load_next_panel(tile);
}

// All threads must call this. The stage that they have just read gets the next panel to load.
FN const uvec4* next_panel(const Tile& tile) {
  if (reading_stage < 0) {
    wait_for_copies<kAttentionStages - 1>();
    barrier();
  } else {
    wait_for_copies<kAttentionStages - 2>();
    barrier();
    load_next_panel(tile);
  }
  reading_stage = stage_after(reading_stage);
  return stage(reading_stage);
}

// A byte with its sign flipped, below the bits of 1024, makes the half float 1152 + the byte.
FN uint halves_of_bytes(uint word, uint selector) {
  return subtract_halves(__byte_perm(word ^ 0x80808080u, 0x64646464u, selector), 0x64806480u);
}

// Loads two strips of a page as right operands, [strip][fragment][word]. A key's fragments are the
// page's first and last 8 tokens. A value's are the strip's first and last 8 dimensions, or in a q8
// cache its even and odd ones.
template <bool kIsKey>
FN void load_strips(uint (&operands)[2][2][2], const uvec4* panel, int page, int first_strip) {
  const uvec4* const strips = panel + page * kPageVectors + first_strip * kStripVectors;
  const auto load = [](uint(&words)[4], const uvec4* row) {
    kIsKey ? load_matrices(words, row) : load_transposed_matrices(words, row);
  };
  uint words[4];
  if constexpr (kIsQ8) {
    load(words, strips + lane());
    UNROLL for (int at = 0; at < 8; ++at) {
      const int strip = at / 4, fragment = at / 2 % 2, word = at % 2;
      operands[strip][fragment][word] =
          kIsKey ? halves_of_bytes(words[2 * strip + fragment], 0x4140u + 0x202u * word)
                 : halves_of_bytes(words[2 * strip + word], 0x4240u + 0x101u * fragment);
    }
  } else {
    const int token = lane() % 8 + 8 * (kIsKey ? lane() / 16 : lane() / 8 % 2);
    const int side = kIsKey ? lane() / 8 % 2 : lane() / 16;
    UNROLL for (int strip = 0; strip < 2; ++strip) {
      load(words, strips + strip * kStripVectors + swizzled(2 * token + side));
      UNROLL for (int at = 0; at < 4; ++at) operands[strip][at / 2][at % 2] = words[at];
    }
  }
}

// Returns the scales of the two positions that this lane has in a fragment of scores.
FN vec2 load_scales(const uvec4* panel, int fragment, int member) {
  const uvec4* const page = panel + kPanelVectors + fragment / 2 * kScaleVectors;
  return reinterpret_cast<const vec2*>(page)[(member * kPage + fragment % 2 * 8) / 2 + lane() % 4];
}
