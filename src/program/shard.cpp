#include "program/shard.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/error.h"
#include "program/compile.h"
#include "program/value_shardings.h"

namespace plait::program {
namespace {

// Copies the ops in order. No choice depends on the rank, so all ranks make the same joins.
class Sharder {
 public:
  Sharder(const Program& whole, int rank, int ranks)
      : from_(whole), rank_(rank), ranks_(ranks), cuts_(whole, ranks), forms_(whole.values.size()) {
    to_.ropes = whole.ropes;
  }

  Program run() {
    for (const Stage* stage : {&from_.body, &from_.output_stage}) {
      for (const Op& op : stage->ops) std::visit([this](const auto& each) { add(each); }, op);
    }
    for (const Output& output : from_.outputs) {
      to_.outputs.push_back({output.name, on_first_rank(output.value), output.rows});
    }
    split_output_stage(to_);
    assign_cache_groups(to_);
    assign_buffers(to_);
    return std::move(to_);
  }

 private:
  // What this rank has of a value of the whole program.
  struct Forms {
    std::optional<ValueId> whole;
    std::optional<ValueId> piece;
    Sharding cut;  // Of the piece.
  };

  Forms& forms(ValueId id) { return forms_[static_cast<size_t>(id)]; }
  void emit(Op op) { to_.body.ops.push_back(std::move(op)); }

  // The place for an op's result.
  ValueId made(ValueId id, const Sharding& cut = {}) {
    if (cut.empty()) return forms(id).whole.emplace(to_.new_value(from_[id].width));
    forms(id).cut = cut;
    return forms(id).piece.emplace(to_.new_value(cut[rank_].count));
  }

  ValueId whole(ValueId id) {
    const Forms& known = forms(id);
    if (known.whole) return *known.whole;
    const ValueId out = made(id);
    emit(AllGather{known.cut, *known.piece, out});
    return out;
  }

  ValueId piece(ValueId id, const Sharding& cut) {
    if (cut.empty()) return whole(id);
    if (forms(id).piece && forms(id).cut == cut) return *forms(id).piece;
    const ValueId in = whole(id);
    const ValueId out = made(id, cut);
    emit(Slice{cut[rank_].first, in, out});
    return out;
  }

  ValueId on_first_rank(ValueId id) {
    const Forms& known = forms(id);
    if (known.whole) return *known.whole;
    const ValueId out = to_.new_value(rank_ == 0 ? from_[id].width : 1);
    emit(AllGather{.shards = known.cut, .in = *known.piece, .out = out, .root_only = true});
    return out;
  }

  // For an op that treats each column on its own. It works on pieces if that saves a join.
  Sharding cut_for(std::initializer_list<ValueId> inputs) {
    for (const ValueId id : inputs) {
      if (!forms(id).whole) return forms(id).cut;
    }
    return {};
  }

  WeightId share(WeightId id, const Sharding& cut = {}) {
    const Weight& original = from_[id];
    const bool is_vector = original.role == Weight::Role::vector;
    const int size = is_vector ? original.columns : original.rows;
    const AllGather::Columns own = cut.empty() ? AllGather::Columns{0, size} : cut[rank_];
    const auto [entry, is_new] =
        shares_.try_emplace({id, own.first, own.count}, static_cast<WeightId>(to_.weights.size()));
    if (!is_new) return entry->second;
    Weight& weight = to_.weights.emplace_back(original);
    (is_vector ? weight.columns : weight.rows) = own.count;
    weight.shard_first = own.first;
    weight.unsharded_size = size;
    return entry->second;
  }

  std::optional<WeightId> share(std::optional<WeightId> id, const Sharding& cut = {}) {
    return id ? std::optional(share(*id, cut)) : std::nullopt;
  }

  Projection share(const Projection& by, const Sharding& cut) {
    return {share(by.weight, cut), share(by.bias, cut)};
  }

  static void add(const Slice& /*op*/) { PLAIT_CHECK(false); }
  static void add(const AllGather& /*op*/) { PLAIT_CHECK(false); }

  void add(const Input& op) { emit(Input{made(op.out)}); }

  void add(const Embed& op) {
    const Weight& table = from_[op.table];
    // An output head that is the same table gets the same cut, and so the same share.
    const Sharding cut =
        table.role == Weight::Role::vocabulary ? even_sharding(table.rows, ranks_) : Sharding();
    if (cut.empty()) return emit(Embed{share(op.table), made(op.out), op.row});
    const int width = from_[op.out].width;
    const ValueId found = to_.new_value(width);
    emit(Embed{share(op.table, cut), found, op.row});
    emit(AllGather{.shards = Sharding(ranks_, {0, width}),
                   .in = found,
                   .out = made(op.out),
                   .merges_lookups = true});
  }

  void add(const Norm& op) {
    const int size = from_[op.gain].columns;
    Sharding cut = cut_for({op.in});
    const auto parts_a_head = [&](const AllGather::Columns& own) {
      return own.first % size != 0 || own.count % size != 0;
    };
    if (std::ranges::any_of(cut, parts_a_head)) cut.clear();
    emit(Norm{op.kind, op.epsilon, share(op.gain), share(op.bias), piece(op.in, cut),
              made(op.out, cut)});
  }

  void add(MatMul op) {
    op.in = whole(op.in);
    for (MatMul::Part& part : op.parts) {
      const Sharding cut = cuts_[part.out];
      part.main = share(part.main, cut);
      if (part.factor) part.factor = share(*part.factor, cut);
      if (part.residual) part.residual = piece(*part.residual, cut);
      part.out = made(part.out, cut);
    }
    emit(std::move(op));
  }

  void add(const Experts& op) {
    const int inner_width = from_[op.experts[0].gate.weight].rows;
    const Sharding inner_cut = even_sharding(inner_width, ranks_);
    const Sharding out_cut = inner_cut.empty() ? Sharding() : cuts_[op.out];
    Experts half{.rule = op.rule, .in = whole(op.in), .scores = whole(op.scores)};
    for (const Experts::Expert& network : op.experts) {
      half.experts.push_back({share(network.gate, inner_cut), share(network.up, inner_cut),
                              share(network.down, out_cut)});
    }
    if (!inner_cut.empty()) {
      const int runs = op.rule.top_k;
      half.phase = Experts::Phase::gate_up;
      half.out = to_.new_value(runs * round_up(inner_cut[rank_].count, kBlockColumns));
      emit(half);
      half.phase = Experts::Phase::down;
      half.in = to_.new_value(runs * round_up(inner_width, kBlockColumns));
      emit(AllGather{inner_cut, half.out, half.in, runs});
    }
    half.out = made(op.out, out_cut);
    emit(std::move(half));
  }

  void add(Attention op) {
    Attention::Shape& shape = op.shape;
    const HeadShardings cuts(shape.heads, shape.kv_heads, ranks_);
    shape.heads = cuts.heads[rank_].count;
    shape.kv_heads = cuts.groups[rank_].count;
    op.query = piece(op.query, scaled(cuts.heads, shape.head_size));
    op.key = piece(op.key, scaled(cuts.groups, shape.head_size));
    op.value = piece(op.value, scaled(cuts.groups, shape.head_size));
    op.out = made(op.out, scaled(cuts.heads, shape.head_size));
    op.sinks = share(op.sinks, cuts.heads);
    emit(op);
  }

  void add(DeltaRule op) {
    DeltaRule::Shape& shape = op.shape;
    const HeadShardings cuts(shape.value_heads, shape.key_heads, ranks_);
    shape.value_heads = cuts.heads[rank_].count;
    shape.key_heads = cuts.groups[rank_].count;
    op.a_log = share(op.a_log, cuts.heads);
    op.query = piece(op.query, scaled(cuts.groups, shape.key_size));
    op.key = piece(op.key, scaled(cuts.groups, shape.key_size));
    op.value = piece(op.value, scaled(cuts.heads, shape.value_size));
    op.dt = piece(op.dt, cuts.heads);
    op.beta = piece(op.beta, cuts.heads);
    op.out = made(op.out, scaled(cuts.heads, shape.value_size));
    emit(op);
  }

  void add(const Convolve& op) {
    const Sharding cut = cut_for({op.in});
    emit(Convolve{op.taps, share(op.filters, scaled(cut, op.taps)), piece(op.in, cut),
                  made(op.out, cut)});
  }

  void add(const Activate& op) {
    const Sharding cut = cut_for({op.in});
    emit(Activate{op.activation, piece(op.in, cut), made(op.out, cut)});
  }

  void add(const Scale& op) {
    const Sharding cut = cut_for({op.in});
    emit(Scale{op.factor, op.cap, piece(op.in, cut), made(op.out, cut)});
  }

  void add(const Combine& op) {
    const Sharding cut = cut_for({op.left, op.right});
    emit(Combine{op.kind, piece(op.left, cut), piece(op.right, cut), made(op.out, cut)});
  }

  void add(const Concatenate& op) {
    emit(Concatenate{whole(op.left), whole(op.right), made(op.out)});
  }

  void add(const Gather& op) { emit(Gather{share(op.order), whole(op.in), made(op.out)}); }

  const Program& from_;
  int rank_;
  int ranks_;
  ValueShardings cuts_;
  std::vector<Forms> forms_;
  std::map<std::tuple<WeightId, int, int>, WeightId> shares_;
  Program to_;
};

}  // namespace

Program shard(const Program& whole, int rank, int ranks) {
  return Sharder(whole, rank, ranks).run();
}

}  // namespace plait::program
