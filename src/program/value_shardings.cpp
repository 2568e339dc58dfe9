#include "program/value_shardings.h"

#include <algorithm>
#include <numeric>

#include "base/overloaded.h"

namespace plait::program {
namespace {

// Rank 0, which also serves, never gets more than another.
AllGather::Columns part_among(int count, int index, int parts) {
  const auto first = static_cast<int>(std::int64_t{count} * index / parts);
  return {first, static_cast<int>(std::int64_t{count} * (index + 1) / parts) - first};
}

}  // namespace

Sharding even_sharding(int width, int ranks) {
  if (width < ranks) return {};
  const int unit = ceil_div(width, kPanelRows) >= ranks ? kPanelRows : 1;
  Sharding sharding(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    const AllGather::Columns units = part_among(ceil_div(width, unit), rank, ranks);
    sharding[rank] = {units.first * unit, std::min(units.count * unit, width - units.first * unit)};
  }
  return sharding;
}

Sharding scaled(Sharding sharding, int factor) {
  for (AllGather::Columns& columns : sharding)
    columns = {columns.first * factor, columns.count * factor};
  return sharding;
}

Sharding in_units(Sharding sharding, int unit) {
  for (AllGather::Columns& columns : sharding) {
    if (columns.first % unit != 0 || columns.count % unit != 0) return {};
    columns = {columns.first / unit, columns.count / unit};
  }
  return sharding;
}

HeadShardings::HeadShardings(int head_count, int group_count, int ranks)
    : heads(ranks), groups(ranks) {
  const int group_size = head_count / group_count;
  if (group_count >= ranks) {
    for (int rank = 0; rank < ranks; ++rank) groups[rank] = part_among(group_count, rank, ranks);
    heads = scaled(groups, group_size);
    return;
  }
  for (int group = 0; group < group_count; ++group) {
    const AllGather::Columns group_ranks = part_among(ranks, group, group_count);
    for (int index = 0; index < group_ranks.count; ++index) {
      // A rank for which no head is left repeats its neighbour's.
      const AllGather::Columns own = part_among(group_size, index, group_ranks.count);
      groups[group_ranks.first + index] = {group, 1};
      heads[group_ranks.first + index] = {group * group_size + own.first, std::max(own.count, 1)};
    }
  }
}

ValueShardings::ValueShardings(const Program& program, int ranks)
    : program_(program),
      ranks_(ranks),
      parents_(program.values.size()),
      pinned_(program.values.size()) {
  std::iota(parents_.begin(), parents_.end(), 0);
  for (const Stage* stage : {&program.body, &program.output_stage}) {
    for (const Op& op : stage->ops) link_values_of(op);
  }
  for (const Stage* stage : {&program.body, &program.output_stage}) {
    for (const Op& op : stage->ops) pin_values_of(op);
  }
}

Sharding ValueShardings::operator[](ValueId id) const {
  const std::optional<Sharding>& pinned = pinned_[class_of(id)];
  return pinned ? *pinned : even_sharding(program_[id].width, ranks_);
}

size_t ValueShardings::class_of(ValueId id) const {
  auto at = static_cast<size_t>(id);
  while (parents_[at] != at) at = parents_[at];
  return at;
}

// The oldest value is the root, which keeps the residual's tree flat.
void ValueShardings::link(ValueId one, ValueId other) {
  const size_t first = class_of(one);
  const size_t second = class_of(other);
  parents_[std::max(first, second)] = std::min(first, second);
}

void ValueShardings::link_values_of(const Op& op) {
  std::visit(Overloaded{[](const auto&) {}, [&](const Activate& each) { link(each.in, each.out); },
                        [&](const Scale& each) { link(each.in, each.out); },
                        [&](const Affine& each) { link(each.in, each.out); },
                        [&](const Clip& each) { link(each.in, each.out); },
                        [&](const ImageInput& each) { link(each.in, each.out); },
                        [&](const Convolve& each) { link(each.in, each.out); },
                        [&](const Combine& each) {
                          link(each.left, each.out);
                          link(each.right, each.out);
                        },
                        [&](const Norm& each) {
                          const bool by_head =
                              program_[each.gain].columns < program_[each.in].width;
                          if (by_head) link(each.in, each.out);
                        },
                        [&](const MatMul& each) {
                          for (const MatMul::Part& part : each.parts) {
                            if (part.residual) link(*part.residual, part.out);
                          }
                        }},
             op);
}

void ValueShardings::pin(ValueId id, Sharding sharding) {
  std::optional<Sharding>& pinned = pinned_[class_of(id)];
  if (!pinned) pinned = std::move(sharding);
}

void ValueShardings::pin_values_of(const Op& op) {
  const auto pin_all = [&](std::initializer_list<ValueId> values, const Sharding& sharding) {
    for (const ValueId id : values) pin(id, sharding);
  };
  const auto pin_heads = [&](std::initializer_list<ValueId> values, int count) {
    if (count == 1) return;
    const Sharding heads = HeadShardings(count, 1, ranks_).heads;
    for (const ValueId id : values) pin(id, scaled(heads, program_[id].width / count));
  };
  if (const auto* attention = std::get_if<Attention>(&op)) {
    const Attention::Shape& shape = attention->shape;
    const HeadShardings shardings(shape.heads, shape.kv_heads, ranks_);
    pin(attention->query, scaled(shardings.heads, shape.head_size));
    pin_all({attention->out, attention->latent_query.value_or(attention->out)},
            scaled(shardings.heads, shape.value_size));
    pin(attention->key, scaled(shardings.groups, shape.head_size));
    pin(attention->value, scaled(shardings.groups, shape.value_size));
  } else if (const auto* rule = std::get_if<LinearAttention>(&op)) {
    const HeadShardings shardings(rule->shape.value_heads, rule->shape.key_heads, ranks_);
    pin_all({rule->query, rule->key}, scaled(shardings.groups, rule->shape.key_size));
    pin_all({rule->value, rule->out}, scaled(shardings.heads, rule->shape.value_size));
    if (rule->dt) pin(*rule->dt, scaled(shardings.heads, rule->decays_per_head()));
    if (rule->beta) pin(*rule->beta, shardings.heads);
  } else if (const auto* matmul = std::get_if<HeadMatMul>(&op)) {
    pin_heads({matmul->in}, static_cast<int>(matmul->heads.size()));
  } else if (const auto* slice = std::get_if<Slice>(&op)) {
    pin_heads({slice->in}, slice->heads);
  } else if (const auto* experts = std::get_if<Experts>(&op)) {
    pin(experts->scores, {});  // Replicating the router is faster than an all-gather.
  }
}

}  // namespace plait::program
