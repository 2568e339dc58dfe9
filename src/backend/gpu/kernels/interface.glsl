// What kernels and the host must agree on. kernel_interface.h reads this file as C++.
//
// A word is 4 bytes and a vector 16. A name that ends in `_at` is an index into a buffer.

// The step table tells kernels all that changes between steps. It starts with these words.
CONST int kStepRows = 0;
CONST int kStepWords = 1;  // That are in use.
CONST int kStepRuns = 2;
CONST int kStepRunsAt = 3;
CONST int kStepRotationsAt = 4;  // [rope][row][cosines, then sines]
CONST int kStepViewsAt = 5;
CONST int kStepHeaderWords = 8;

// Then comes a record for each row.
CONST int kRowToken = 0;  // In the head, the row of the body that was picked.
CONST int kRowPosition = 1;
CONST int kRowRunAt = 2;
CONST int kRowJournal = 3;  // The state that must remember this row's inputs, or -1.
CONST int kRowWords = 4;

// A run is the rows of one segment that lie in one band. Its tables are indexed by position / 16.
CONST int kRunFirstRow = 0;
CONST int kRunRows = 1;
CONST int kRunLastPosition = 2;  // Of the whole segment.
CONST int kRunStatesAt = 3;
CONST int kRunPagesAt = 4;  // A word for each cache group, which ends the record.

// A view is the work of the attention ops that see the same positions.
CONST int kViewItems = 0;
CONST int kViewItemsAt = 1;
CONST int kViewFoldsAt = 2;
CONST int kViewWords = 3;

// An item is a few rows of a run against some pieces of their context. Each row has a slot for the
// result.
CONST int kItemFirstRow = 0;
CONST int kItemRows = 1;
CONST int kItemFirstPiece = 2;
CONST int kItemEndPiece = 3;
CONST int kItemFirstSlot = 4;
CONST int kItemWords = 5;

// For each row, the slots that make up its attention, in the order of their pieces.
CONST int kFoldFirstSlot = 0;
CONST int kFoldSlots = 1;
CONST int kFoldSlotStep = 2;
CONST int kFoldWords = 3;

// As program::Activation.
CONST int kNoActivation = 0;
CONST int kSilu = 1;
CONST int kGeluTanh = 2;
CONST int kGeluErf = 3;

CONST int kMapActivate = 0;
CONST int kMapAdd = 1;
CONST int kMapMultiply = 2;
CONST int kMapGate = 3;
CONST int kMapScale = 4;
CONST int kMapConcatenate = 5;
CONST int kMapGather = 6;
CONST int kMapSlice = 7;
CONST int kMapPick = 8;

struct MapParameters {
  int kind;
  int width;
  int stride;
  int left_width;
  int left_stride;
  int right_stride;
  int first;  // A slice's column, or the body's row that `left` starts with.
  int left_rows;
  int activation;
  float factor;
  float cap;
};

struct NormParameters {
  int size;
  int heads;
  int stride;
  int is_centred;
  int has_bias;
  int rounds;  // Whether to write the result's 8-bit form too.
  float epsilon;
};

struct RoundParameters {
  int blocks;
  int rows_each;  // For each of the step's.
};

// See strips.h. Offsets are in words from the strip's start.
CONST int kStripRows = 8;
struct Strips {
  int vectors;  // Of each.
  int high_bits_at;
  int scales_at;
  int multipliers_at;  // -1 if there are none.
  int has_wide_scales;
  float super_blocks_per_block;
};

struct EmbedParameters {
  Strips strips;
  int width;
  int stride;
  int index_word;  // Of a row's record, or -1 for none.
  int index_addend;
  int table_rows;
  int first_row;  // Of the bound part of the table.
  int end_row;
};

// The sum along a row is cut into this many slices, which are then added in order.
CONST int kSlices = 16;
CONST int kTileSize = 64;  // Rows and columns.

// What GROUP_Z stands for in a product.
CONST int kForAllRows = 0;
CONST int kForOneChoice = 1;
CONST int kForOneExpert = 2;

struct ProductParameters {
  Strips strips;
  int blocks;
  int in_vectors;    // From row to row.
  int row_groups;    // Along x.
  int first_column;  // That the bound part of the matrix makes.
  int columns;       // Likewise. A multiple of 32.
  int width;
  int stride;

  int has_bias;
  int activation;
  int has_factor;  // It waits in the output.
  int has_residual;
  float clamp_limit;
  float clamp_slope;  // 0 for no clamp.

  int routing;
  int top_k;
  int choices_per_input;
  int first_expert;
  int experts;
  int expert_vectors;  // From one's matrix to the next one's.
  int expert_bias_words;
  int member_words;  // For each expert: a count, then the choices of it.
};

// As program::Experts::Shares.
CONST int kSoftmaxOfAll = 0;
CONST int kSoftmaxOfTopK = 1;
CONST int kSigmoidShares = 2;
CONST int kMaxExperts = 2048;
CONST int kMaxChosen = 128;

// A choice is two words: an expert and its share. Row r's are those from r * chosen on.
struct RouteParameters {
  int experts;
  int top_k;
  int routing_weights;
  int stride;  // Of the scores, or of the results that are mixed.
  int member_words;
};

CONST int kTileQueries = 16;
CONST int kRoundPieces = 32;  // The most that an item gets through in one dispatch.
CONST int kMaxAttentionHead = 1024;

struct AttentionParameters {
  int heads;
  int heads_per_key;
  int head_size;
  int padded_size;  // A multiple of 16.
  int query_stride;
  int key_stride;
  int rope;
  int rope_pairs;
  int rotation_words;  // For each row.
  int spread_width;    // 1 unless the cache is q8.
  float scale;
  float score_cap;
  int window;
  int is_causal;
  int has_sinks;
  int view;
  int cache_group;
  int first_key_head;  // In the bound part of the cache.
  int key_heads;       // Likewise.
  int head_vectors;    // In a page.
  int first_panel;     // Counted from each item's.
};

struct ConvolveParameters {
  int taps;
  int width;
  int stride;
  int first_column;  // In the bound part of the states.
  int columns;       // Likewise.
  int run_words;
};

// A head's state is its matrix, as [value dimension][key dimension], at the start of a block. Then
// comes a journal of the block's tokens, each with its key, value, interval and strength.
CONST int kDeltaColumns = 8;  // For each group of threads.
struct DeltaParameters {
  int heads;
  int heads_per_key;
  int key_size;
  int value_size;
  int key_stride;
  int value_stride;
  int head_stride;
  int query_at;
  int key_at;
  int value_at;
  int dt_at;
  int beta_at;
  int first_head;  // In the bound part of the states.
  int part_heads;
  int head_words;
  int run_words;
};

// The list of copies is a count, then pairs of ids.
CONST int kMaxCopies = 63;
struct CopyParameters {
  int vectors;  // For each id.
};

// The list of top-k requests is a count, then a record for each.
CONST int kNominationRow = 0;
CONST int kNominationIds = 1;
CONST int kNominationCount = 2;
CONST int kNominationScale = 3;
CONST int kNominationHasNoise = 4;
CONST int kNominationKey = 5;  // Two words, the low one first.
CONST int kNominationWords = 7;

// A row is dealt into hands of this many logits, and each hand gives a record.
CONST int kHandTokens = 2048;
CONST int kHandRest = 0;
CONST int kHandMost = 1;    // Of logit * scale.
CONST int kHandWeight = 2;  // The sum of exp(logit * scale - most).
CONST int kHandHeaderWords = 3;
CONST int kNomineeWords = 3;  // Token or -1, logit, score.

struct NominateParameters {
  int first_row;  // Of the bound logits.
  int rows;
  int stride;
  int hands;
  int kept;  // The room for candidates in a hand's record.
};
