#include "grammar/mask_builder.h"

#include <algorithm>
#include <bit>

namespace plait::grammar {
namespace {

// A wider search would cost more than the walk that it saves.
constexpr int kMaxProbeWeight = 512;
// The weights of the states at a walk's nodes may add up to this, beyond 1 for each node. If no
// transition were met twice, that would be a billion Earley steps.
constexpr std::int64_t kMaxWalkWeight = 4'000'000;

}  // namespace

TokenSet::TokenSet(std::span<const std::uint32_t> mask) {
  size_t count = 0;
  for (const std::uint32_t word : mask) count += word == 0 ? 0 : std::popcount(word);
  is_list_ = count < mask.size() / 2;
  if (!is_list_) {
    values_.assign(mask.begin(), mask.end());
    return;
  }
  values_.reserve(count);
  for (std::uint32_t index = 0; index < mask.size(); ++index) {
    for (std::uint32_t word = mask[index]; word != 0; word &= word - 1) {
      values_.push_back(32 * index + std::countr_zero(word));
    }
  }
}

bool TokenSet::contains(TokenId id) const {
  return is_list_ ? std::ranges::binary_search(values_, static_cast<std::uint32_t>(id))
                  : has_token(values_, id);
}

void TokenSet::write(std::span<std::uint32_t> mask) const {
  if (is_list_) {
    std::ranges::fill(mask, 0);
    for (const std::uint32_t id : values_) add_token(mask, static_cast<TokenId>(id));
  } else {
    std::ranges::copy(values_, mask.begin());
  }
}

SliceProbe::SliceProbe(const SliceAlphabet& alphabet, StateId state) : alphabet_(&alphabet) {
  states_[0] = {state};
}

SliceProbe::Verdict SliceProbe::run(Parser& parser, Work& work_left) {
  while (work_left > 0) {
    if (phase_ == SliceAlphabet::kPhases) {
      if (const Verdict verdict = end_character(); verdict != Verdict::pending) return verdict;
    } else if (state_ == states_[phase_].size()) {
      ++phase_;
      state_ = 0;
    } else if (edge_ == alphabet_->edges[phase_].size()) {
      ++state_;
      edge_ = 0;
    } else {
      const SliceAlphabet::Edge& edge = alphabet_->edges[phase_][edge_];
      const auto byte = static_cast<std::uint8_t>(std::max<int>(byte_, edge.first));
      work_left -= 2;
      if (!visit(parser, parser.next(states_[phase_][state_], byte, work_left), edge.phase)) {
        return Verdict::mixed;
      }
      byte_ = parser.end_of_class(byte) + 1;
      if (byte_ > edge.last) {
        ++edge_;
        byte_ = 0;
      }
    }
  }
  return Verdict::pending;
}

// Returns whether the slice may still be uniform.
bool SliceProbe::visit(Parser& parser, StateId target, int phase) {
  if (target == kOverflowState) return false;
  (target == kDeadState ? some_dead_ : some_live_) = true;
  std::vector<StateId>& reached = states_[phase == 0 ? SliceAlphabet::kPhases : phase];
  if (target != kDeadState &&
      std::find(reached.rbegin(), reached.rend(), target) == reached.rend()) {
    reached.push_back(target);
    weight_ += parser.weight(target);
  }
  return !(some_dead_ && some_live_) && weight_ <= kMaxProbeWeight;
}

SliceProbe::Verdict SliceProbe::end_character() {
  if (some_dead_) return Verdict::uniform;
  std::ranges::sort(states_.back());
  // Once a character leads to no new state, no later one can.
  const bool is_closed = std::ranges::includes(states_[0], states_.back());
  length_ = is_closed ? Vocabulary::kMaxSliceCharacters : length_ + 1;
  if (length_ == Vocabulary::kMaxSliceCharacters) return Verdict::uniform;
  states_[0].swap(states_.back());
  for (std::vector<StateId>& states : std::span(states_).subspan(1)) states.clear();
  phase_ = weight_ = 0;
  some_live_ = false;
  return Verdict::pending;
}

void SliceProbe::list_roots(std::vector<StateId*>& roots) {
  for (std::vector<StateId>& states : states_) {
    for (StateId& state : states) roots.push_back(&state);
  }
}

MaskBuilder::MaskBuilder(const Vocabulary& vocabulary, StateId state)
    : vocabulary_(vocabulary),
      mask_(vocabulary.mask_words() + 1),
      slice_(static_cast<int>(vocabulary.slices().size()) - 1),
      probe_(vocabulary.slices().back().alphabet, state),
      path_states_(vocabulary.max_token_bytes() + 1, kUnknownState),
      path_bytes_(vocabulary.max_token_bytes()),
      weight_left_(kMaxWalkWeight + std::ssize(vocabulary.tries())) {
  path_states_[0] = state;
}

MaskBuilder::Status MaskBuilder::run(Parser& parser, Work& work_left) {
  probe_slices(parser, work_left);
  return slice_ >= 0 ? Status::pending : walk(parser, work_left);
}

void MaskBuilder::probe_slices(Parser& parser, Work& work_left) {
  while (slice_ >= 0) {
    const SliceProbe::Verdict verdict = probe_.run(parser, work_left);
    if (verdict == SliceProbe::Verdict::pending) return;
    const Vocabulary::Slice& slice = vocabulary_.slices()[slice_];
    if (verdict == SliceProbe::Verdict::mixed) {
      if (--slice_ >= 0) probe_ = {vocabulary_.slices()[slice_].alphabet, path_states_[0]};
      continue;
    }
    if (const int length = probe_.length(); length == Vocabulary::kMaxSliceCharacters) {
      std::ranges::copy(slice.mask, mask_.begin());
    } else if (length > 0) {
      for (const TrieNode& node : vocabulary_.tries().first(slice.trie_end)) {
        mask_[node.token / 32] |= std::uint32_t{node.characters <= length} << (node.token % 32);
      }
      work_left -= slice.trie_end / 2;
    }
    node_ = slice.trie_end;
    slice_ = -1;
  }
}

// Computes the state at `depth` again, from the nearest one above it that was kept.
bool MaskBuilder::restore_path(Parser& parser, int depth, Work& work_left) {
  int known = depth;
  while (path_states_[known] == kUnknownState) --known;
  for (; known < depth && work_left > 0; ++known) {
    path_states_[known + 1] = parser.next(path_states_[known], path_bytes_[known], work_left);
  }
  return known == depth;
}

MaskBuilder::Status MaskBuilder::walk(Parser& parser, Work& work_left) {
  const std::span<const TrieNode> nodes = vocabulary_.tries();
  // Local copies stay in registers, since the loop's stores cannot change them.
  std::int32_t at = node_;
  std::int64_t weight_left = weight_left_;
  StateId* const states = path_states_.data();
  std::uint8_t* const bytes = path_bytes_.data();
  std::uint32_t* const mask = mask_.data();
  while (at < std::ssize(nodes) && work_left > 0) {
    const TrieNode node = nodes[at];
    if (states[node.depth] == kUnknownState && !restore_path(parser, node.depth, work_left)) break;
    --work_left;
    const StateId state = parser.next(states[node.depth], node.byte, work_left);
    if (state == kDeadState) {
      at = node.subtree_end;
      continue;
    }
    if (state == kOverflowState || (weight_left -= parser.weight(state)) < 0) {
      return Status::too_costly;
    }
    states[node.depth + 1] = state;
    bytes[node.depth] = node.byte;
    const auto token = static_cast<std::uint32_t>(node.token);
    mask[token / 32] |= 1U << (token % 32);
    ++at;
  }
  node_ = at;
  weight_left_ = weight_left;
  return at < std::ssize(nodes) ? Status::pending : Status::done;
}

// A path's states could fill the memory together, so only its first and its deepest one are kept.
void MaskBuilder::list_roots(std::vector<StateId*>& roots) {
  roots.push_back(path_states_.data());
  if (slice_ >= 0) return probe_.list_roots(roots);
  int deepest = vocabulary_.tries()[node_].depth;
  while (path_states_[deepest] == kUnknownState) --deepest;
  const StateId kept = path_states_[deepest];
  std::fill(path_states_.begin() + 1, path_states_.end(), kUnknownState);
  path_states_[deepest] = kept;
  if (deepest > 0) roots.push_back(&path_states_[deepest]);
}

}  // namespace plait::grammar
