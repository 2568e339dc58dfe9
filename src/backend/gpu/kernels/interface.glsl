// What kernels and the host must agree on. kernel_interface.h reads this file as C++.
//
// A word is 4 bytes and a vector 16. A name that ends in `_at` is an index into a buffer.

// The step table tells kernels all that changes between steps. It starts with these words.
CONST int kStepRows = 0;
CONST int kStepWords = 1;  // This many words of the table are in use.
CONST int kStepRuns = 2;
CONST int kStepRunsAt = 3;
CONST int kStepRotationsAt = 4;  // [rope][row][cosines, sines, and last the query's factor]
CONST int kStepMasksAt = 5;
CONST int kStepBiasesAt = 6;  // Each position bias has its slopes or its buckets here.
CONST int kStepAdaptersAt = 7;  // Each row has its adapter there, if the program has any.
CONST int kStepHeaderWords = 8;

// Then comes a record for each row.
CONST int kRowToken = 0;  // In the output stage, this is the body's row that was picked.
CONST int kRowPosition = 1;
CONST int kRowRunAt = 2;
CONST int kRowJournal = 3;  // The state whose journal gets the row's inputs, or -1.
CONST int kRowWords = 4;

// A run is the rows of one segment that lie in one row chunk. Its tables are indexed by position /
// 16.
CONST int kRunFirstRow = 0;
CONST int kRunRows = 1;
CONST int kRunLastPosition = 2;  // The last position of the whole segment.
CONST int kRunStatesAt = 3;
// The record ends with the addresses of block tables, as [cache group][pass].
CONST int kRunPagesAt = 4;

// A row attends in one pass, and in a second if its window has sink tokens.
CONST int kPasses = 2;
CONST int kSinkPass = 1;

// Each kind of attention mask has a record, which lists the work of the ops that use it.
CONST int kMaskItems = 0;
CONST int kMaskItemsAt = 1;
CONST int kMaskMergesAt = 2;
CONST int kMaskWords = 3;

// An item is one workgroup's attention: a few rows of a run against some KV splits of their
// context. Each row has a slot for the partial result.
CONST int kItemFirstRow = 0;
CONST int kItemRows = 1;
CONST int kItemFirstSplit = 2;
CONST int kItemEndSplit = 3;
CONST int kItemFirstSlot = 4;
CONST int kItemPass = 5;
CONST int kItemVisibleAt = 6;  // Each of its rows has a backend::Visible there.
CONST int kItemWords = 7;

CONST int kVisibleFirst = 0;
CONST int kVisibleLast = 1;
CONST int kVisibleFrom = 2;
CONST int kVisibleWords = 3;

// Each row has a record of the slots to merge, in the order of their KV splits.
CONST int kMergeFirstSlot = 0;
CONST int kMergeSlots = 1;
CONST int kMergeSlotStep = 2;
CONST int kMergeWords = 3;

// These match program::Activation.
CONST int kNoActivation = 0;
CONST int kSilu = 1;
CONST int kGeluTanh = 2;
CONST int kGeluErf = 3;
CONST int kRelu = 4;
CONST int kReluSquared = 5;
CONST int kSigmoid = 6;
CONST int kTanh = 7;
CONST int kExp = 8;
CONST int kSoftplus = 9;

// The first four match program::Combine::Kind.
CONST int kElementwiseAdd = 0;
CONST int kElementwiseMultiply = 1;
CONST int kElementwiseGate = 2;
CONST int kElementwiseSubtract = 3;
CONST int kElementwiseActivate = 4;
CONST int kElementwiseScale = 5;
CONST int kElementwiseAffine = 6;
CONST int kElementwiseConcatenate = 7;
CONST int kElementwiseGather = 8;
CONST int kElementwiseSlice = 9;
CONST int kElementwisePick = 10;
CONST int kElementwiseClip = 11;
// For these, `right` has the images' rows. Each starts with a word that is 0 if there is none.
CONST int kElementwiseEmbedImage = 12;
CONST int kElementwiseAddImage = 13;

struct ElementwiseParameters {
  int kind;
  int width;
  int stride;
  int left_width;
  int left_stride;
  int right_stride;
  // This is a Slice's first column, or for a pick the body's row that `left` starts with.
  int first;
  int left_rows;
  int activation;
  float factor;
  float cap;
  int heads;
  int gain_run;  // This many columns share an element of the gain.
  int bias_run;
  float low;
  float high;
};

// Quantized activations lie block by block, so that the rows of a tile are neighbours. `pitch` rows
// have room. First come the quants, as [block][row][8 words], and then planes of floats, each
// [block][row].
CONST int kScalePlane = 0;
CONST int kSumPlane = 1;      // The sum of the block's values, as they are after rounding.
CONST int kHalfSumPlane = 2;  // This and the next have those of its two halves.
CONST int kSquaresPlane = 4;  // It alone is [row][block]. quantized_rows.glsl says what it is for.
CONST int kQuantizedBlockWords = 13;

struct NormParameters {
  int size;
  int heads;
  int stride;
  int is_centred;
  int has_bias;
  int quant_pitch;  // Unless it is 0, the kernel also writes the result as 8-bit quants.
  float epsilon;
};

struct QuantizeParameters {
  int blocks;
  int rows_each;  // Each row of the step has this many rows to quantize.
  int pitch;
  int has_gains;
};

// panel_layout.h describes the layout. Offsets are in words from the panel's start.
CONST int kPanelSize = 32;  // A panel has this many rows, and so makes a block of each output.
struct PanelOffsets {
  int vectors;  // The size of one panel.
  int high_bits_at;
  int scales_at;
  int sub_scales_at;  // It is -1 if there are none.
  int has_wide_scales;
  int super_blocks_per_block;  // It has 30 bits after the point.
};

// A format's coding says how its quants become levels. Those with offsets are odd.
CONST uint kSigned = 0u;
CONST uint kWithOffsets = 1u;
CONST uint kWithNibbleOffsets = 3u;  // Its sub-scales and sub-offsets have four bits.
CONST uint kWithCodebook = 4u;
CONST uint kLatticeBits = 0u;
// These match program::SubScaleType.
CONST uint kE4m3SubScales = 2u;
CONST uint kE8m0SubScales = 3u;

struct EmbedParameters {
  PanelOffsets panels;
  int width;
  int stride;
  int index_word;  // This word of a row's record holds the index. -1 means none.
  int index_addend;
  int table_rows;
  int first_row;  // The binding holds the table's rows from here to end_row.
  int end_row;
  int points_at;  // A lattice's points lie this many words into the weights' binding.
};

// Split-K: the sum along a row is cut into up to this many K splits, which are added in order.
CONST int kKSplits = 16;
CONST int kRoundUnits = 4;  // Kernels load this many blocks at once, so K splits have a multiple.

// These size the shared memory of CUDA's native kernels.
CONST int kMmaTileRows = 64;
CONST int kMmaTileColumns = 128;
CONST int kMmaTileWords = kMmaTileRows * (kMmaTileColumns + 4);
CONST int kMmaSlabWordsPerRow = 11;
CONST int kMmaSlabPadding = 24;

// These say what GROUP_Z stands for in a matmul.
CONST int kForAllRows = 0;
CONST int kForOneChoice = 1;
CONST int kForOneExpert = 2;
CONST int kForOneHead = 3;  // Each head counts as an expert that every row has chosen.

// These are a matmul's flags. A gated matmul multiplies its result by that of a second matrix, the
// factor, which is first written to the output.
CONST int kHasBias = 1;
CONST int kHasFactor = 2;
CONST int kMakesFactor = 4;  // Otherwise an earlier dispatch has made it.
CONST int kHasResidual = 8;
CONST int kHasGains = 16;  // The result is quantized for a deferred norm.
CONST int kWeighsInput = 32;  // The choices are bound in place of a residual.
CONST int kHasRowBiases = 64;  // The biases are [row][column], and hold the LoRA updates.

struct MatMulParameters {
  PanelOffsets panels;
  int blocks;
  int in_pitch;      // The pitch of the input, if it is quantized.
  int row_groups;    // This many workgroups lie along x.
  int first_column;  // The bound part of the matrix makes the output columns from here on.
  int columns;       // It makes this many, which is a multiple of 32.
  int width;

  int flags;
  int factor_vectors;  // The factor's matrix and bias lie this far after the main ones, or before.
  int factor_bias_vectors;
  int norm_size;  // Unless it is 0, the input has a deferred norm.
  float norm_epsilon;
  int out_pitch;  // Unless it is 0, the result is also quantized.
  int activation;
  float clamp_limit;
  float clamp_slope;  // 0 means no clamp.

  int routing;
  int top_k;
  int choices_per_input;
  int first_expert;
  int experts;
  int expert_vectors;  // The stride from one expert's matrix to the next.
  int expert_bias_vectors;
  int member_words;  // Each expert's list is a count, then the indices of the choices of it.
  int points_at;     // As in EmbedParameters.
};

// A dispatch of a LoRA update lists the factors of some consecutive adapters. An entry has the rank
// in its low bits, or 0 for none, and above them where the factor starts in the binding.
CONST int kListedAdapters = 20;
CONST int kListedRankBits = 10;
CONST int kListedUnitWords = 64;
struct LowRankParameters {
  int first_adapter;  // It takes the rows whose adapters are from this one up to end_adapter.
  int end_adapter;
  int first_listed;
  int bits;
  int quads;  // A row of the input or the result has this many, padding included.
  int shrunk_stride;
  int has_bias;
  int is_embedding;
  int index_word;  // These two are as in EmbedParameters.
  int index_addend;
  uint listed[kListedAdapters];
};

// These match program::Experts::RoutingWeights.
CONST int kSoftmaxOfAll = 0;
CONST int kSoftmaxOfTopK = 1;
CONST int kSigmoidWeights = 2;
CONST int kSigmoidOfTopK = 3;
CONST int kMaxExperts = 2048;
CONST int kMaxTopK = 128;  // It also limits the groups of experts.

// A choice is two words: an expert and its routing weight. Row r's choices start at r * top_k.
struct RouteParameters {
  int experts;
  int top_k;
  int routing_weights;
  int stride;  // The stride of the scores, or of the results that are mixed.
  int member_words;
  int ranks_probabilities;
  int has_bias;
  int has_scales;
  int groups;
  int chosen_groups;
  int best_experts;
  float scale;
  float epsilon;
  int weighs_input;
};

CONST int kTileQueries = 16;  // A workgroup takes up to this many queries of one KV head.
CONST int kRoundSplits = 32;  // An item takes at most this many KV splits in one dispatch.
CONST int kMaxAttentionHead = 1024;
CONST int kStripSize = 16;  // Heads are stored in strips of this many dimensions.
CONST int kSlotHeaderWords = 4;

// The native kernel streams keys and values through a ring of stages in shared memory. A stage
// holds a panel, which is some strips of a whole KV split.
CONST int kNativeTileQueries = 64;
CONST int kPanelStrips = 4;
CONST int kAttentionStages = 3;
CONST int kMaxHeldPanels = 2;  // A warp has registers for the sums of this many panels.
CONST int kDecodeBlocksPerCore = 3;

struct AttentionHeads {
  int count;    // This counts query heads.
  int per_key;  // This many of them read each KV head.
  int key_size;
  int value_size;
  int query_strips;  // A prepared query has a key's strips, and then any latent query's.
  int chunk_rows;    // The prepared queries are [pass][KV head][row of a chunk][head of its group].
  int cache_group;
  int first_key_head;  // These two give the KV heads in the bound part of the cache.
  int key_heads;
  int page_vectors;  // The bound part has this many vectors of a page.
  int first_vector;  // Those heads start this far into them.
  int head_vectors;
};

// A row has these members for each KV head: the key, the value, and then the queries.
CONST int kKeyMember = 0;
CONST int kValueMember = 1;
CONST int kFirstQueryMember = 2;

struct PrepareParameters {
  AttentionHeads heads;
  int first_member;
  int members;
  int pass;
  int query_size;  // These two say which part of each prepared query is made.
  int first_query_strip;
  int query_stride;
  int key_stride;
  int value_stride;
  float query_epsilon;  // These two are negative if there is no such norm.
  float key_epsilon;
  int rope;
  int rope_pairs;
  int is_interleaved;
  int rotation_words;  // Each row has this many words of cosines and sines.
  int hadamard_size;   // It is 1 unless the cache is q8.
  float scale;
  int query_bits;  // Tensor cores take half floats.
};

struct AttentionParameters {
  AttentionHeads heads;
  float score_cap;
  int mask;
  int first_split;  // It counts from each item's first split.
  int bias_at;      // These four describe a program::PositionBias. It counts from kStepBiasesAt.
  int bias_reach;
  int bias_table_heads;  // It is 0 for ALiBi.
  int bias_first_head;
};

// These are flags for the rare cases of flash attention, which its usual variants leave out.
CONST uint kAddsBias = 1u;
CONST uint kScoresQuantizedValues = 2u;

struct MergeParameters {
  AttentionHeads heads;
  int mask;
  int has_sinks;
  int stride;
  int quant_pitch;  // Unless it is 0, the kernel also writes the result as 8-bit quants.
};

struct ConvolveParameters {
  int taps;
  int has_bias;
  int width;
  int stride;
  int first_column;  // These two give the columns in the bound part of the states.
  int columns;     
  int run_words;
};

struct SpillParameters {
  int reloads;
  int stride;        // These three count vectors.
  int first_column;  // These two give the columns in the bound part of the states.
  int columns;
};

// The values of LinearAttention::Rule.
CONST uint kDeltaRule = 0u;
CONST uint kChannelDeltaRule = 1u;
CONST uint kMambaRule = 2u;
CONST uint kRwkvRule = 3u;

// A head's state is its matrix, as [value channel][key channel], at the start of a block. Then
// comes a journal of the block's tokens, each with its key, value, dts and beta.
CONST int kStateColumns = 8;  // Each workgroup takes this many columns.
struct LinearAttentionParameters {
  int heads;
  int heads_per_key;
  int key_size;
  int value_size;
  int key_stride;
  int value_stride;
  int dts;  // Each head has this many.
  int dt_stride;
  int beta_stride;
  int query_at;
  int key_at;
  int value_at;
  int dt_at;  // These two are negative if the op has none.
  int beta_at;
  float min_step;
  float max_step;
  int first_head;  // This and part_heads give the heads in the bound part of the states.
  int part_heads;
  int head_words;
  int run_words;
};

// The list of copies is a count, then pairs of ids.
CONST int kMaxCopies = 63;
struct CopyParameters {
  int vectors;  // The size of one page or state.
};

// The list of top-k requests has a header, a record for each, and then their masks. Like a step
// table, it has its size in word kStepWords.
CONST int kListRequests = 0;
CONST int kListFirstDraw = 2;  // The requests' draws are stored from this index on.
CONST int kListHeaderWords = 4;

CONST int kRequestRow = 0;
CONST int kRequestIds = 1;
CONST int kRequestCount = 2;
CONST int kRequestScale = 3;
CONST int kRequestHasNoise = 4;
CONST int kRequestKey = 5;     // The key takes two words, the low one first.
CONST int kRequestMaskAt = 7;  // It is 0 if there is no mask.
CONST int kRequestToken = 8;
CONST int kRequestTopK = 9;  // These three are the filters of the draw.
CONST int kRequestTopP = 10;
CONST int kRequestMinP = 11;
CONST int kRequestWords = 12;

// A row of logits is divided into vocabulary chunks of this size, and each chunk gives a record.
CONST int kVocabChunkTokens = 2048;
CONST int kRecordMaxOmitted = 0;
CONST int kRecordMax = 1;    // The max of logit * scale.
CONST int kRecordSumExp = 2;  // The sum of exp(logit * scale - max).
CONST int kRecordLogit = 3;   // The logit of kRequestToken.
CONST int kRecordHeaderWords = 4;
CONST int kCandidateWords = 3;  // A candidate is its token (or -1), its logit and its score.

struct TopKParameters {
  int first_row;  // The bound logits start with this picked row.
  int rows;
  int stride;
  int vocab_chunks;
  int kept;  // A chunk's record has room for this many candidates.
};
