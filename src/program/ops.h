// The operations that programs are made of. All but Attention and the recurrent ones, Convolve and
// DeltaRule, treat each token's row on its own.
#pragma once
#include <optional>
#include <variant>
#include <vector>

namespace plait::program {

enum class ValueId : int {};   // Index into Program::values: one row of floats per token.
enum class WeightId : int {};  // Index into Program::weights.

// The rows that the caller hands in with the tokens, such as a draft head's hidden states.
struct Input {
  ValueId out;
};

// The table's row for each token's id or, if the table's role is `positions`, for its position.
// A rank's share of a table gives +0 for the tokens whose rows it lacks.
struct Embed {
  WeightId table;
  ValueId out;
  std::optional<int> row;  // If set, every token gets this one instead.
};

// A row that is several times as long as the gain holds heads, each normalized on its own.
struct Norm {
  enum class Kind { rms, layer };

  Kind kind;
  float epsilon;
  WeightId gain;
  std::optional<WeightId> bias;
  ValueId in;
  ValueId out;
};

enum class Activation { none, silu, gelu_tanh, gelu_erf };

struct Projection {
  WeightId weight;
  std::optional<WeightId> bias;
};

// For each part, out = activation(main(in)) * factor(in) + residual. Models record one plain
// part at a time, and the fusion pass fills in the rest.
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

// A mixture of gated networks, each down(activation(gate(in)) * up(in)). A token goes to those with
// the highest scores, and their results, times their shares, are added in ascending order.
struct Experts {
  enum class Shares { softmax_of_all, softmax_of_chosen, sigmoid };  // Made from the scores.

  // Replaces gate with min(gate, limit) * slope, and up with (clamp(up, -limit, limit) + 1) /
  // slope.
  struct Clamp {
    float limit;
    float slope;
  };

  struct Rule {
    int chosen;  // By each token.
    Shares shares;
    Activation activation;
    std::optional<Clamp> clamp;
  };

  struct Network {
    Projection gate;
    Projection up;
    Projection down;
  };

  // Ranks run the op in two halves, and join what lies between: for each of a token's networks in
  // ascending order, activation(gate(in)) * up(in), padded with zeros to whole blocks. That is the
  // first half's `out` and the second's `in`. A half leaves the other's projections unread.
  enum class Halves { both, first, second };

  Rule rule;
  std::vector<Network> networks;  // All of one shape.
  ValueId in;
  ValueId scores;  // One for each network.
  ValueId out;
  Halves halves = Halves::both;
};

// Rotary positions. Dimension i pairs with i + frequencies.size(); later ones pass through.
struct Rope {
  std::vector<float> frequencies;  // Radians per position. Empty for none.
  float magnitude = 1;             // Multiplies the sines and cosines.
  // LongRoPE's other frequencies, which only Program::limit_context() puts to use.
  int short_context = 0;
  std::vector<float> short_frequencies;

  bool operator==(const Rope&) const = default;
};

// Rotates queries and keys, adds keys and values to the cache, and attends over it.
struct Attention {
  struct Shape {
    int heads;
    int kv_heads;
    int head_size;
    float scale;          // Of the scores.
    int window = 0;       // A token sees this many positions, its own included. 0: all of them.
    float score_cap = 0;  // Applies to the scaled scores, as Scale's does.
    // If not, a token also sees the rest of its segment, which must hold the whole sequence.
    bool causal = true;
  };

  Shape shape;
  int rope;  // Index into Program::ropes.
  ValueId query;
  ValueId key;
  ValueId value;
  ValueId out;
  // Set by compile(): whose page table to use, and this layer's place within each page.
  int cache_group = 0;
  int cache_slot = 0;
  // For each head, a score that takes part in the softmax and has no value.
  std::optional<WeightId> sinks;
};

// Each column has a filter of its own over its last `taps` values, which are 0 before position 0.
struct Convolve {
  static constexpr int kMaxTaps = 16;

  int taps;
  WeightId filters;  // [column][tap], oldest first.
  ValueId in;
  ValueId out;
  int state_slot = 0;  // Set by compile(): this op's place within each state.
};

// The gated delta rule. Each value head has a matrix S, at first 0, and for each token:
//   S *= exp(-exp(log_rate) * softplus(interval))
//   S += sigmoid(strength) * key' * (value - key * S)
//   out = query * S / sqrt(key_size)
// Queries and keys are first scaled to length 1, and each serves consecutive value heads.
struct DeltaRule {
  static constexpr int kMaxHeadSize = 256;

  struct Shape {
    int key_heads;
    int value_heads;
    int key_size;
    int value_size;
  };

  Shape shape;
  WeightId log_rates;  // This, `interval` and `strength` have a column for each value head.
  ValueId query;
  ValueId key;
  ValueId value;
  ValueId interval;
  ValueId strength;
  ValueId out;
  int state_slot = 0;  // As Convolve's.
};

struct Activate {
  Activation activation;
  ValueId in;
  ValueId out;
};

struct Combine {
  enum class Kind { add, multiply, gate };  // A gate gives left * sigmoid(right).

  Kind kind;
  ValueId left;
  ValueId right;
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

// out[i] = in[first + i].
struct Slice {
  int first;
  ValueId in;
  ValueId out;
};

// The one collective: each rank has some columns of a value, and gets all of them.
struct Join {
  struct Columns {
    int first;
    int count;

    bool operator==(const Columns&) const = default;
  };

  std::vector<Columns> held;  // By each rank. Where they overlap, they have the same bits.
  ValueId in;
  ValueId out;
  int runs = 1;                 // A row is this many values in turn, each padded to whole blocks.
  bool overlaid = false;        // Every rank holds every column, and all but one of them have +0.
  bool for_first_rank = false;  // On the others, `out` is one column that nothing reads.
};

using Op = std::variant<Input, Embed, Norm, MatMul, Experts, Attention, Activate, Combine,
                        Concatenate, Gather, Scale, Convolve, DeltaRule, Slice, Join>;

std::vector<ValueId> inputs_of(const Op& op);
std::vector<ValueId> outputs_of(const Op& op);

}  // namespace plait::program
