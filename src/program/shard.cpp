#include "program/shard.h"

#include <algorithm>
#include <map>
#include <span>
#include <tuple>

#include "base/error.h"
#include "program/compile.h"
#include "program/value_shardings.h"

namespace plait::program {
namespace {

// Copies the ops in order. No choice depends on the rank, so all ranks make the same all-gathers.
class Sharder {
 public:
  Sharder(const Program& whole, int rank, int ranks)
      : from_(whole),
        rank_(rank),
        ranks_(ranks),
        shardings_(whole, ranks),
        forms_(whole.values.size()) {
    to_.ropes = whole.ropes;
  }

  Program run() {
    for (const Stage* stage : {&from_.body, &from_.output_stage}) {
      for (const Op& op : stage->ops) std::visit([this](const auto& each) { this->add(each); }, op);
    }
    for (const Output& output : from_.outputs) {
      to_.outputs.push_back({output.name, on_first_rank(output.value), output.rows});
    }
    split_output_stage(to_);
    assign_cache_slots(to_, from_.cache);
    assign_buffers(to_);
    return std::move(to_);
  }

 private:
  // What this rank has of a value of the unsharded program: all of it, its local shard, or both.
  struct Forms {
    std::optional<ValueId> whole;
    std::optional<ValueId> local;
    Sharding sharding;  // It describes `local`.
  };

  Forms& forms(ValueId id) { return forms_[static_cast<size_t>(id)]; }
  void emit(Op op) { to_.body.ops.push_back(std::move(op)); }

  // Makes the value for an op's result.
  ValueId made(ValueId id, const Sharding& sharding = {}) {
    if (sharding.empty()) return forms(id).whole.emplace(to_.new_value(from_[id].width));
    forms(id).sharding = sharding;
    return forms(id).local.emplace(to_.new_value(sharding[rank_].count));
  }

  ValueId whole(ValueId id) {
    const Forms& known = forms(id);
    if (known.whole) return *known.whole;
    const ValueId out = made(id);
    emit(AllGather{known.sharding, *known.local, out});
    return out;
  }

  ValueId local(ValueId id, const Sharding& sharding) {
    if (sharding.empty()) return whole(id);
    if (forms(id).local && forms(id).sharding == sharding) return *forms(id).local;
    const ValueId in = whole(id);
    const ValueId out = made(id, sharding);
    emit(Slice{sharding[rank_].first, in, out});
    return out;
  }

  ValueId on_first_rank(ValueId id) {
    const Forms& known = forms(id);
    if (known.whole) return *known.whole;
    const ValueId out = to_.new_value(rank_ == 0 ? from_[id].width : 1);
    emit(AllGather{.shards = known.sharding, .in = *known.local, .out = out, .root_only = true});
    return out;
  }

  // An elementwise op works on shards if that saves an all-gather.
  Sharding sharding_for(std::initializer_list<ValueId> inputs) {
    for (const ValueId id : inputs) {
      if (!forms(id).whole) return forms(id).sharding;
    }
    return {};
  }

  WeightId shard_of(WeightId id, const Sharding& sharding = {}) {
    const Weight& original = from_[id];
    const bool is_vector = original.role == Weight::Role::vector;
    const int size = is_vector ? original.columns : original.rows;
    const AllGather::Columns own = sharding.empty() ? AllGather::Columns{0, size} : sharding[rank_];
    const auto [entry, is_new] =
        shards_.try_emplace({id, own.first, own.count}, static_cast<WeightId>(to_.weights.size()));
    if (!is_new) return entry->second;
    Weight& weight = to_.weights.emplace_back(original);
    (is_vector ? weight.columns : weight.rows) = own.count;
    weight.shard_first = own.first;
    weight.unsharded_size = size;
    return entry->second;
  }

  std::optional<WeightId> shard_of(std::optional<WeightId> id, const Sharding& sharding = {}) {
    return id ? std::optional(shard_of(*id, sharding)) : std::nullopt;
  }

  Projection shard_of(const Projection& by, const Sharding& sharding) {
    return {shard_of(by.weight, sharding), shard_of(by.bias, sharding),
            shard_of(by.updates, {}, sharding)};
  }

  // The factor on the side that is not sharded is small, so every rank has it and repeats its work.
  std::vector<LowRankUpdate> shard_of(std::vector<LowRankUpdate> updates, const Sharding& inputs,
                                      const Sharding& outputs) {
    for (LowRankUpdate& update : updates) update.a = shard_of(update.a, inputs);
    for (LowRankUpdate& update : updates) update.b = shard_of(update.b, outputs);
    return updates;
  }

  static void add(const AllGather& /*op*/) { PLAIT_CHECK(false); }
  static void add(const Offload& /*op*/) { PLAIT_CHECK(false); }
  static void add(const Spill& /*op*/) { PLAIT_CHECK(false); }
  static void add(const Reload& /*op*/) { PLAIT_CHECK(false); }

  void add(const Input& op) { emit(Input{made(op.out)}); }

  void add(const Embed& op) {
    const Weight& table = from_[op.table];
    // An lm_head that is tied to this table is sharded in the same way, and so reuses the shard.
    const Sharding sharding =
        table.role == Weight::Role::vocabulary ? even_sharding(table.rows, ranks_) : Sharding();
    const auto lookup = [&](ValueId out) {
      return Embed{shard_of(op.table, sharding), out, op.row, shard_of(op.updates, sharding, {})};
    };
    if (sharding.empty()) return emit(lookup(made(op.out)));
    const int width = from_[op.out].width;
    const ValueId found = to_.new_value(width);
    emit(lookup(found));
    emit(AllGather{.shards = Sharding(ranks_, {0, width}),
                   .in = found,
                   .out = made(op.out),
                   .merges_lookups = true});
  }

  void add(const ImageInput& op) {
    const Sharding sharding = sharding_for({op.in});
    emit(ImageInput{op.adds, op.first + (sharding.empty() ? 0 : sharding[rank_].first),
                    local(op.in, sharding), made(op.out, sharding)});
  }

  void add(const Norm& op) {
    const int size = from_[op.gain].columns;
    const Sharding sharding = scaled(in_units(sharding_for({op.in}), size), size);
    emit(Norm{op.kind, op.epsilon, shard_of(op.gain), shard_of(op.bias), local(op.in, sharding),
              made(op.out, sharding)});
  }

  void add(MatMul op) {
    op.in = whole(op.in);
    for (MatMul::Part& part : op.parts) {
      const Sharding sharding = shardings_[part.out];
      part.main = shard_of(part.main, sharding);
      if (part.factor) part.factor = shard_of(*part.factor, sharding);
      if (part.residual) part.residual = local(*part.residual, sharding);
      part.out = made(part.out, sharding);
    }
    emit(std::move(op));
  }

  // Returns the columns of a value with these heads.
  Sharding columns_of(ValueId id, const Sharding& heads, int head_count) const {
    return scaled(heads, from_[id].width / head_count);
  }

  void add(const HeadMatMul& op) {
    const auto count = static_cast<int>(op.heads.size());
    const Sharding heads = HeadShardings(count, 1, ranks_).heads;
    HeadMatMul own{.in = local(op.in, columns_of(op.in, heads, count)),
                   .out = made(op.out, columns_of(op.out, heads, count))};
    for (const WeightId id : std::span(op.heads).subspan(heads[rank_].first, heads[rank_].count)) {
      own.heads.push_back(shard_of(id));
    }
    emit(std::move(own));
  }

  void add(const Experts& op) {
    const int inner_width = from_[op.experts[0].up.weight].rows;
    const Sharding inner_sharding = even_sharding(inner_width, ranks_);
    const Sharding out_sharding = inner_sharding.empty() ? Sharding() : shardings_[op.out];
    Experts phase{.rule = op.rule,
                  .in = whole(op.in),
                  .scores = whole(op.scores),
                  .selection_bias = shard_of(op.selection_bias),
                  .expert_scales = shard_of(op.expert_scales)};
    for (const Experts::Expert& expert : op.experts) {
      Experts::Expert& own = phase.experts.emplace_back();
      if (expert.gate) own.gate = shard_of(*expert.gate, inner_sharding);
      own.up = shard_of(expert.up, inner_sharding);
      own.down = shard_of(expert.down, out_sharding);
    }
    if (!inner_sharding.empty()) {
      const int repeats = op.rule.top_k;
      phase.phase = Experts::Phase::gate_up;
      phase.out = to_.new_value(repeats * round_up(inner_sharding[rank_].count, kBlockColumns));
      emit(phase);
      phase.phase = Experts::Phase::down;
      phase.in = to_.new_value(repeats * round_up(inner_width, kBlockColumns));
      emit(AllGather{inner_sharding, phase.out, phase.in, repeats});
    }
    phase.out = made(op.out, out_sharding);
    emit(std::move(phase));
  }

  void add(Attention op) {
    Attention::Shape& shape = op.shape;
    const HeadShardings shardings(shape.heads, shape.kv_heads, ranks_);
    shape.heads = shardings.heads[rank_].count;
    shape.kv_heads = shardings.groups[rank_].count;
    op.query = local(op.query, scaled(shardings.heads, shape.head_size));
    op.key = local(op.key, scaled(shardings.groups, shape.head_size));
    op.value = local(op.value, scaled(shardings.groups, shape.value_size));
    const Sharding out_sharding = scaled(shardings.heads, shape.value_size);
    if (op.latent_query) op.latent_query = local(*op.latent_query, out_sharding);
    op.out = made(op.out, out_sharding);
    if (op.bias) {
      op.bias->table = shard_of(op.bias->table);
      op.bias->first_head = shardings.heads[rank_].first;
    }
    op.sinks = shard_of(op.sinks, shardings.heads);
    emit(op);
  }

  void add(LinearAttention op) {
    LinearAttention::Shape& shape = op.shape;
    const HeadShardings shardings(shape.value_heads, shape.key_heads, ranks_);
    shape.value_heads = shardings.heads[rank_].count;
    shape.key_heads = shardings.groups[rank_].count;
    op.a_log = shard_of(op.a_log, scaled(shardings.heads, op.weights_per_head()));
    op.bonus = shard_of(op.bonus, scaled(shardings.heads, op.weights_per_head()));
    op.query = local(op.query, scaled(shardings.groups, shape.key_size));
    op.key = local(op.key, scaled(shardings.groups, shape.key_size));
    op.value = local(op.value, scaled(shardings.heads, shape.value_size));
    if (op.dt) op.dt = local(*op.dt, scaled(shardings.heads, op.decays_per_head()));
    if (op.beta) op.beta = local(*op.beta, shardings.heads);
    op.out = made(op.out, scaled(shardings.heads, shape.value_size));
    emit(op);
  }

  void add(Convolve op) {
    const Sharding sharding = sharding_for({op.in});
    op.filters = shard_of(op.filters, scaled(sharding, op.taps));
    op.bias = shard_of(op.bias, sharding);
    op.in = local(op.in, sharding);
    op.out = made(op.out, sharding);
    emit(op);
  }

  void add(const Activate& op) {
    const Sharding sharding = sharding_for({op.in});
    emit(Activate{op.activation, local(op.in, sharding), made(op.out, sharding)});
  }

  void add(const Scale& op) {
    const Sharding sharding = sharding_for({op.in});
    emit(Scale{op.factor, op.cap, local(op.in, sharding), made(op.out, sharding)});
  }

  void add(const Clip& op) {
    const Sharding sharding = sharding_for({op.in});
    emit(Clip{shard_of(op.low), shard_of(op.high), local(op.in, sharding), made(op.out, sharding)});
  }

  void add(const Combine& op) {
    const Sharding sharding = sharding_for({op.left, op.right});
    emit(Combine{op.kind, local(op.left, sharding), local(op.right, sharding),
                 made(op.out, sharding)});
  }

  void add(Affine op) {
    const int width = from_[op.in].width;
    Sharding sharding = sharding_for({op.in});
    for (const WeightId id : {op.gain, op.bias}) {
      const int count = from_[id].columns;
      if (count > 1) sharding = scaled(in_units(sharding, width / count), width / count);
    }
    for (WeightId* id : {&op.gain, &op.bias}) {
      const int count = from_[*id].columns;
      *id = shard_of(*id, count > 1 ? in_units(sharding, width / count) : Sharding());
    }
    op.in = local(op.in, sharding);
    op.out = made(op.out, sharding);
    emit(op);
  }

  // An op on heads works on those that the rank has of `id`, if it has whole ones.
  Sharding heads_for(ValueId id, int heads) {
    return heads > 1 ? in_units(sharding_for({id}), from_[id].width / heads) : Sharding();
  }

  void add(const Concatenate& op) {
    emit(Concatenate{whole(op.left), whole(op.right), made(op.out)});
  }

  void add(const Slice& op) {
    const Sharding heads = heads_for(op.in, op.heads);
    emit(Slice{op.first, local(op.in, columns_of(op.in, heads, op.heads)),
               made(op.out, columns_of(op.out, heads, op.heads)),
               heads.empty() ? op.heads : heads[rank_].count});
  }

  void add(const Gather& op) { emit(Gather{shard_of(op.order), whole(op.in), made(op.out)}); }

  const Program& from_;
  int rank_;
  int ranks_;
  ValueShardings shardings_;
  std::vector<Forms> forms_;
  std::map<std::tuple<WeightId, int, int>, WeightId> shards_;
  Program to_;
};

}  // namespace

Program shard(const Program& whole, int rank, int ranks) {
  return Sharder(whole, rank, ranks).run();
}

}  // namespace plait::program
