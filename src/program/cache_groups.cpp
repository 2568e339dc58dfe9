// The pass that assigns KV heads to cache groups, and recurrent ops to state slots.
#include <algorithm>
#include <limits>
#include <map>
#include <span>
#include <tuple>

#include "base/error.h"
#include "program/compile.h"

namespace plait::program {
namespace {

// Only heads of one kind can share a group.
struct HeadKind {
  Window window;
  int key_size;
  int value_size;

  std::int64_t floats() const { return key_size + value_size; }
  auto operator<=>(const HeadKind&) const = default;
};

// The heads of one kind, numbered in the order of the layers that store them.
struct KindHeads {
  int count = 0;
  int layers = 0;
  std::vector<std::pair<Attention*, int>> firsts;  // Each op, and the number of its first head.
};

using Kinds = std::map<HeadKind, KindHeads>;

Kinds number_heads(Program& program) {
  Kinds kinds;
  std::map<std::tuple<ValueId, ValueId, int, HeadKind>, int> stored;
  for (Op& op : program.body.ops) {
    auto* layer = std::get_if<Attention>(&op);
    if (layer == nullptr) continue;
    const Attention::Shape& shape = layer->shape;
    const HeadKind kind{shape.causal ? shape.window : Window(), shape.head_size, shape.value_size};
    KindHeads& heads = kinds[kind];
    PLAIT_CHECK(heads.firsts.empty() || heads.firsts[0].first->shape.causal == shape.causal);
    int first = 0;  // No later step reads an encoder's keys, so each layer overwrites the last's.
    if (shape.causal) {
      const auto [entry, is_new] =
          stored.try_emplace({layer->key, layer->value, layer->rope, kind}, heads.count);
      first = entry->second;
      layer->stores = is_new;
    }
    heads.firsts.emplace_back(layer, first);
    heads.layers += first == heads.count;
    heads.count = std::max(heads.count, first + shape.kv_heads);
  }
  return kinds;
}

int groups_for(const HeadKind& kind, const KindHeads& heads, std::int64_t page_floats) {
  return ceil_div(heads.count, static_cast<int>(page_floats / kind.floats()));
}

// Returns the floats for each token in a page. Of the sizes that need no more groups than there are
// layers, it is the one that pads its worst kind the least, and then the largest.
std::int64_t choose_page_floats(const Kinds& kinds) {
  int layers = 0;
  std::int64_t widest = 0;
  for (const auto& [kind, heads] : kinds) {
    layers += heads.layers;
    widest = std::max(widest, kind.floats());
  }
  std::pair best{std::numeric_limits<double>::max(), std::int64_t{0}};
  for (const auto& [filling_kind, filling] : kinds) {
    for (int parts = 1; parts <= layers; ++parts) {
      const std::int64_t floats = ceil_div(filling.count, parts) * filling_kind.floats();
      if (floats < widest) break;
      int groups = 0;
      double growth = 0;
      for (const auto& [kind, heads] : kinds) {
        const int own = groups_for(kind, heads, floats);
        groups += own;
        growth = std::max(growth, static_cast<double>(own * floats) /
                                      static_cast<double>(heads.count * kind.floats()));
      }
      if (groups <= layers) best = std::min(best, {growth, -floats});
    }
  }
  return -best.second;
}

int original_context_of(const Program& program) {
  int context = 0;
  for (const Rope& rope : program.ropes) {
    if (rope.original_context == 0) continue;
    if (context != 0 && context != rope.original_context) {
      fail(
          "The layers' longrope settings have different original_max_position_embeddings, {} and "
          "{}, which plait does not support.",
          context, rope.original_context);
    }
    context = rope.original_context;
  }
  return context;
}

}  // namespace

void assign_cache_slots(Program& part, const CacheLayout& whole) {
  CacheLayout& cache = part.cache;
  cache = {.groups = whole.groups, .original_context = whole.original_context};
  for (Op& op : part.body.ops) {
    if (auto* filter = std::get_if<Convolve>(&op)) filter->state_slot = cache.state_slots++;
    if (auto* rule = std::get_if<LinearAttention>(&op)) rule->state_slot = cache.state_slots++;
  }

  for (CacheGroup& group : cache.groups) group.heads = 0;
  const auto kind_of = [](const CacheGroup& group) {
    return HeadKind{group.window, group.key_size, group.value_size};
  };
  for (const auto& [kind, heads] : number_heads(part)) {
    const auto start = std::ranges::find(cache.groups, kind, kind_of);
    const std::span groups(start, std::ranges::count(cache.groups, kind, kind_of));
    const int in_each = ceil_div(heads.count, static_cast<int>(groups.size()));
    for (CacheGroup& group : groups) group.heads = in_each;
    for (const auto& [layer, first] : heads.firsts) {
      layer->cache_group = static_cast<int>(start - cache.groups.begin()) + first / in_each;
      layer->cache_slot = first % in_each;
    }
  }
}

void assign_cache_groups(Program& program) {
  CacheLayout layout{.original_context = original_context_of(program)};
  const Kinds kinds = number_heads(program);
  const std::int64_t page_floats = choose_page_floats(kinds);
  for (const auto& [kind, heads] : kinds) {
    layout.groups.insert(layout.groups.end(), groups_for(kind, heads, page_floats),
                         {kind.window, kind.key_size, kind.value_size});
  }
  assign_cache_slots(program, layout);
  // Pages of no size still count a sequence's tokens, and keep its prefixes in the prefix cache.
  if (kinds.empty() && program.cache.is_recurrent()) program.cache.groups.emplace_back();
}

}  // namespace plait::program
