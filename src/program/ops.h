// The operations that programs are made of. Each treats every token's row on its own, except the
// token mixers: Attention, Convolve and LinearAttention.
#pragma once
#include <limits>
#include <optional>
#include <variant>
#include <vector>

#include "program/window.h"

namespace plait::program {

enum class ValueId : int {};   // Index into Program::values: one row of floats per token.
enum class WeightId : int {};  // Index into Program::weights.

// The rows that the caller hands in with the tokens, such as a draft head's hidden states.
struct Input {
  ValueId out;
};

// LoRA's update of a matrix (Hu et al., 2021), for the tokens whose Segment::adapter this is. It
// adds B * (A * in) to the product, before any bias. low_rank.h describes the two weights.
struct LowRankUpdate {
  int adapter;
  WeightId a;
  WeightId b;  // It includes the adapter's scale.
};

// Looks up the table's row for each token's id or, if the table's role is `positions`, for its
// position. A rank's shard of a table gives +0 for the tokens whose rows it lacks.
struct Embed {
  WeightId table;
  ValueId out;
  std::optional<int> row;                   // If set, every token gets this row instead.
  std::vector<LowRankUpdate> updates = {};  // Their input is 1 for the row, and otherwise 0.
};

// Brings in a vision tower's rows, at the tokens that Segment::images fill. Other tokens keep `in`.
struct ImageInput {
  bool adds;  // It adds to `in`, as DeepStack does (Meng et al., 2024), or else replaces it.
  int first;  // It reads an image's row from this column on.
  ValueId in;
  ValueId out;
};

// RMSNorm or LayerNorm. If a row is several times as long as the gain, it holds attention heads,
// and each is normalized on its own (QK-norm).
struct Norm {
  enum class Kind { rms, layer };

  Kind kind;
  float epsilon;
  WeightId gain;
  std::optional<WeightId> bias;
  ValueId in;
  ValueId out;
};

enum class Activation {
  none,
  silu,
  gelu_tanh,
  gelu_erf,
  relu,
  relu_squared,
  sigmoid,
  tanh,
  exp,
  softplus,
  quick_gelu  // x * sigmoid(1.702 * x). The Builder records it as a gate, so no op has it.
};

// Whether a MatMul or an Experts op can apply it. The others need an Activate op, which keeps them
// out of the hot kernels, and away from a row's padding.
constexpr bool fits_an_epilogue(Activation activation) { return activation < Activation::sigmoid; }

struct Projection {
  WeightId weight;
  std::optional<WeightId> bias;
  std::vector<LowRankUpdate> updates = {};  // Adapters ascend. Only a MatMul may have any.
};

// One or more matmuls of the same input, each with a fused epilogue:
//   out = activation(main(in)) * factor(in) + residual
// In a SwiGLU block, `main` is the gate projection and `factor` the up projection. Models record
// one plain part at a time, and fuse() fills in the rest.
struct MatMul {
  struct Part {
    Projection main;
    Activation activation = Activation::none;
    std::optional<Projection> factor;
    std::optional<ValueId> residual;
    ValueId out;
  };

  ValueId in;
  std::vector<Part> parts;
};

// A block-diagonal matmul: each head of the input has a matrix of its own, which makes that head of
// the output. In both, a head is padded with zeros to whole blocks.
struct HeadMatMul {
  std::vector<WeightId> heads;  // They all have the same shape.
  ValueId in;
  ValueId out;
};

// A mixture of experts (MoE). Each expert is down(activation(gate(in)) * up(in)) or, if it has no
// gate, down(activation(up(in))). A token goes to the top_k experts by router score. Their results
// are scaled by the routing weights and added in ascending order of the experts' indices.
struct Experts {
  // How the router's scores become routing weights. The last divides the sigmoids by their sum.
  enum class RoutingWeights { softmax_of_all, softmax_of_top_k, sigmoid, sigmoid_of_top_k };

  // Group-limited routing: consecutive experts form equal groups, and only the best groups' experts
  // can be chosen. A group's score is the sum of its `best_experts` highest, which is 1 or 2.
  struct Groups {
    int count = 1;
    int chosen = 1;
    int best_experts = 1;
  };

  // gpt-oss's variant of SwiGLU. It replaces gate with min(gate, limit) * slope, and up with
  // (clamp(up, -limit, limit) + 1) / slope.
  struct Clamp {
    float limit;
    float slope;
  };

  struct Rule {
    int top_k;
    RoutingWeights routing_weights;
    Activation activation;
    std::optional<Clamp> clamp;
    Groups groups;
    float scale = 1;            // It multiplies every routing weight.
    float epsilon = 1e-20F;     // It is added to the sum of the sigmoids.
    bool weighs_input = false;  // Llama 4 scales an expert's input instead of its result.

    bool uses_sigmoid() const { return routing_weights >= RoutingWeights::sigmoid; }
  };

  struct Expert {
    std::optional<Projection> gate;
    Projection up;
    Projection down;

    const Projection& activated() const { return gate ? *gate : up; }
    std::vector<WeightId> matrices() const;
  };

  // Tensor-parallel ranks run the op in two phases, with an all-gather between them. The value that
  // passes from `gate_up` to `down` holds activation(gate(in)) * up(in) for each of a token's
  // experts in ascending order, each padded with zeros to whole blocks. A phase does not read the
  // other phase's projections.
  enum class Phase { both, gate_up, down };

  Rule rule;
  std::vector<Expert> experts;  // They all have the same shape.
  ValueId in;
  ValueId scores;  // The router's logits, one for each expert.
  ValueId out;
  Phase phase = Phase::both;
  // Each of these has a number for each expert. The bias changes only which experts are chosen.
  std::optional<WeightId> selection_bias;
  std::optional<WeightId> expert_scales;  // They multiply the routing weights.

  // If so, experts are ranked by the sigmoid or the softmax of their scores, plus any bias.
  bool ranks_probabilities() const { return selection_bias || rule.groups.count > 1; }
};

// Rotary positions. Dimension i pairs with i + frequencies.size(); later ones pass through.
struct Rope {
  static constexpr int kAxes = 3;  // Time, height and width.

  // Multiplies the query at position p by 1 + strength * log(1 + floor((p + offset) / period)).
  struct QueryGrowth {
    float strength = 0;
    int period = 1;
    int offset = 0;

    bool operator==(const QueryGrowth&) const = default;
  };

  std::vector<float> frequencies;  // Radians per position. Empty for none.
  float magnitude = 1;             // Multiplies the sines and cosines.
  // With LongRoPE, a sequence longer than `original_context` has `long_frequencies` instead, at all
  // of its positions. Other scalings leave both unset.
  int original_context = 0;
  std::vector<float> long_frequencies;
  bool interleaved = false;  // Dimension 2 * i pairs with 2 * i + 1 instead.
  QueryGrowth query_growth = {};
  // M-RoPE, and the 2D RoPE of vision towers: for each frequency, the axis of a token's
  // backend::RopePosition that it turns by. If this is empty, all turn by the first. For any other
  // pairing of dimensions, such as within each half of a head, gather queries and keys alike first.
  std::vector<int> axes = {};

  // If not 0, the cache keeps only this many tokens, and a position counts within the cache. Only
  // distances matter, so the angles run on past it, but in a rope that is `for_sink_tokens`.
  int kept_tokens = 0;
  bool for_sink_tokens = false;

  bool operator==(const Rope&) const = default;
};

// A term of each attention score that depends on the head and on the key's offset, which is its
// position less the query's.
struct PositionBias {
  // ALiBi (Press et al., 2021) adds -slopes[head] * |offset|.
  std::vector<float> slopes;
  // Otherwise the term is table[bucket][head], as in T5. The buckets are for the offsets from -n
  // to n, and those further off take the first or the last.
  std::vector<int> buckets;
  std::optional<WeightId> table;
  int table_heads = 0;
  int first_head = 0;  // A rank's heads start with this one of the model's.
};

// Applies RoPE to queries and keys, appends keys and values to the paged KV cache, and attends over
// the cache. With fewer kv_heads than heads, it is grouped-query attention (GQA). Ops with the same
// key, value, rope and window share their place in the cache, and only the first stores.
struct Attention {
  struct Shape {
    int heads;
    int kv_heads;
    int head_size;  // That of queries and keys.
    float scale;    // Multiplies the scores.
    Window window = {};
    float score_cap = 0;  // Soft-caps the scaled scores, as Scale::cap does.
    // If false, a token also sees the rest of its segment, which must hold the whole sequence. A
    // sliding window then reaches as far ahead as it does back.
    bool causal = true;
    int value_size = 0;  // The Builder sets it, from the width of the value.
    // A causal op's token that an image fills also sees the rest of its backend::ImageRun, as in
    // Gemma. A window still bounds how far back it sees.
    bool sees_whole_images = false;
    // In a vision tower, a row sees only the rows of its own window (models::TilePlan::windows).
    bool in_windows = false;
    // With `sees_whole_images`, a token sees back to its run's start even past a window that has no
    // sink tokens, as in Gemma 4 12B. The segment must hold the whole run.
    bool images_pass_window = false;
  };

  Shape shape;
  int rope;  // Index into Program::ropes.
  ValueId query;
  ValueId key;
  ValueId value;
  ValueId out;
  // compile() sets these three. CacheLayout::place() says where that puts each KV head.
  int cache_group = 0;
  int cache_slot = 0;
  bool stores = true;
  // Attention sinks: for each head, a score that takes part in the softmax and has no value.
  std::optional<WeightId> sinks;
  // Multi-head latent attention (MLA; DeepSeek-V2, 2024) in its absorbed form. The value is the
  // latent, and is scored too: a score is query . key + latent_query . value. The key is only the
  // part that has RoPE, so the cache holds the latent once.
  std::optional<ValueId> latent_query;
  std::optional<PositionBias> bias;  // It is added after the soft cap.
  int sink_rope = 0;                 // It rotates a query for the window's sink tokens.
  bool attends = true;               // split_passes() makes ops that only store.
};

// A causal depthwise conv1d. Each column has its own filter over its last `taps` values, which are
// 0 before position 0.
struct Convolve {
  static constexpr int kMaxTaps = 16;

  int taps;
  WeightId filters;  // [column][tap], oldest first.
  std::optional<WeightId> bias;
  bool is_main_mixer;  // Its layer has no attention of either kind, as in LFM2.
  ValueId in;
  ValueId out;
  int state_slot = 0;  // compile() sets this op's place within each recurrent state.
};

// Gated linear attention. Each value head has a state matrix S, as [key channel][value channel],
// which starts at 0. Each key head serves consecutive value heads. A token decays S, adds the outer
// product of its key and an update, and reads S with its query.
struct LinearAttention {
  static constexpr int kMaxHeadSize = 256;

  enum class Rule {
    // Gated DeltaNet (Yang, Kautz and Hatamizadeh, 2024). Queries and keys are L2-normalized first.
    //   S *= exp(-exp(a_log) * softplus(dt))
    //   S += sigmoid(beta) * key' * (value - key * S)
    //   out = query * S / sqrt(key_size)
    delta,
    // Kimi Delta Attention (Kimi Team, 2025) is the same, with a dt for each key channel.
    channel_delta,
    // Mamba-2 (Dao and Gu, 2024), which calls the query C, the key B and the bonus D.
    //   step = clamp(softplus(dt), min_step, max_step)
    //   S = S * exp(-exp(a_log) * step) + key' * value * step
    //   out = query * S + bonus * value
    mamba,
    // RWKV 5 and 6 (Peng and others, 2024). Each key channel has its own a_log, bonus and dt, and
    // without a dt it counts as 0.
    //   out = query * (S + (bonus * key)' * value)
    //   S = S * exp(-exp(a_log + dt)) + key' * value
    rwkv,
  };

  struct Shape {
    int key_heads;
    int value_heads;
    int key_size;
    int value_size;
  };

  struct StepLimits {
    float min_step;
    float max_step;
  };

  Rule rule;
  Shape shape;
  WeightId a_log;
  std::optional<WeightId> bonus;
  ValueId query;
  ValueId key;
  ValueId value;
  std::optional<ValueId> dt;
  std::optional<ValueId> beta;  // It has one column for each value head.
  StepLimits limits = {};
  ValueId out = {};
  int state_slot = 0;  // compile() sets this op's place within each recurrent state.

  bool is_delta_rule() const { return rule == Rule::delta || rule == Rule::channel_delta; }
  bool decays_by_channel() const { return rule == Rule::channel_delta || rule == Rule::rwkv; }
  // Each value head has this many columns of `dt`, and this many elements of `a_log` and `bonus`.
  int decays_per_head() const { return decays_by_channel() ? shape.key_size : 1; }
  int weights_per_head() const { return rule == Rule::rwkv ? shape.key_size : 1; }
};

struct Activate {
  Activation activation;
  ValueId in;
  ValueId out;
};

struct Combine {
  enum class Kind { add, multiply, gate, subtract };  // A gate gives left * sigmoid(right).

  Kind kind;
  ValueId left;
  ValueId right;
  ValueId out;
};

// out = clamp(in * gain + bias, low, high). A vector that is shorter than the row has an element
// for each of equal runs of columns: for each head, say, or one for all.
struct Affine {
  WeightId gain;
  WeightId bias;
  ValueId in;
  ValueId out;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
};

// out = min(max(in, low), high), for bounds that are weights of one element each.
struct Clip {
  WeightId low;
  WeightId high;
  ValueId in;
  ValueId out;
};

struct Concatenate {
  ValueId left;
  ValueId right;
  ValueId out;
};

// out[i] = in[order[i]], or 0 if `in` has no such element. `order` is a vector of whole numbers.
struct Gather {
  WeightId order;
  ValueId in;
  ValueId out;
};

// out = cap * tanh(in * factor / cap), or just in * factor if `cap` is 0.
struct Scale {
  float factor;
  float cap;
  ValueId in;
  ValueId out;
};

// out[i] = in[first + i], or 0 if `in` has no such element.
struct Slice {
  int first;
  ValueId in;
  ValueId out;
  int heads = 1;  // Each head of the output is a slice of that of the input.
};

// The only collective of tensor parallelism here: each rank has some columns of a value, and gets
// all of them. shard.h says why there is no all-reduce.
struct AllGather {
  struct Columns {
    int first;
    int count;

    bool operator==(const Columns&) const = default;
  };

  std::vector<Columns> shards;  // One for each rank. Where they overlap, they have the same bits.
  ValueId in;
  ValueId out;
  int repeats = 1;  // A row holds this many sharded values in turn, each padded to whole blocks.
  // After a lookup in a sharded table, every rank holds every column, and all but one have +0.
  bool merges_lookups = false;
  bool root_only = false;  // Only rank 0 gets the result. Elsewhere, `out` is one unused column.
};

// Has another device compute `out` from `in`. split_experts() makes these.
struct Offload {
  int callee;  // Counts the program's Offload ops from 0.
  ValueId in;
  ValueId out;
};

// These keep a value from one pass to a later one, in the state of each token's block of 16
// positions. split_passes() makes them. The values of one slot have the same stride.
struct Spill {
  int state_slot;
  ValueId in;
};

struct Reload {
  int state_slot;
  ValueId out;
};

using Op = std::variant<Input, Embed, ImageInput, Norm, MatMul, HeadMatMul, Experts, Attention,
                        Activate, Affine, Clip, Combine, Concatenate, Gather, Scale, Convolve,
                        LinearAttention, Slice, AllGather, Offload, Spill, Reload>;

std::vector<ValueId> inputs_of(const Op& op);
std::vector<ValueId> outputs_of(const Op& op);

bool mixes_tokens(const Op& op);  // Whether its result depends on other tokens.

// Whether it is its layer's main token mixer. The passes find layers by these, so a layer that has
// none, such as one that is only an MLP, counts as a part of the layer before it.
bool marks_a_layer(const Op& op);

}  // namespace plait::program
