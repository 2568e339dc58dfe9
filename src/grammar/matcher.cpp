#include "grammar/matcher.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "grammar/compiler.h"

namespace plait::grammar {
namespace {

// The cache can make room after each such stretch, in which the parser grows by at most 100 KB.
constexpr Work kWorkAtOnce = 10'000;
constexpr Work kUnlimitedWork = std::numeric_limits<Work>::max();
constexpr std::int64_t kMaxStateItems = 100'000;

}  // namespace

Matcher::Matcher(MaskCache& cache, const Grammar& grammar, const TokenRoles& roles, Work& allowance)
    : cache_(cache),
      entry_(cache.join(grammar, *this)),
      vocabulary_(grammar.vocabulary()),
      roles_(roles),
      allowance_(allowance),
      positions_(1),
      waiting_since_(++cache.clock_) {}

Matcher::~Matcher() { cache_.leave(entry_, *this); }

bool Matcher::prepare() {
  last_asked_ = ++cache_.clock_;
  return positions_[0].is_ready() || work_on_last(allowance_);
}

void Matcher::release_masks() {
  positions_.resize(1);
  if (std::exchange(positions_[0].tokens, nullptr)) positions_[0].markers.clear();
}

bool Matcher::work_on_last(Work& work_left) {
  while (!positions_.back().is_ready() && work_left > 0) {
    const Work granted = std::min(work_left, kWorkAtOnce);
    Work left = granted;
    if (!builder_ && read_text(left)) start_mask(left);
    if (builder_) continue_mask(left);
    if (positions_.back().tokens && positions_.back().unique.is_in_array()) keep_items_unique(left);
    work_left -= granted - left;
    cache_.note_use(entry_);
  }
  return positions_.back().is_ready();
}

// Brings the last position's state up to the end of its text. Returns whether it got there.
bool Matcher::read_text(Work& work_left) {
  Position& position = positions_.back();
  const std::string_view text =
      positions_.size() == 1 ? text_ : vocabulary_.text_of(position.draft);
  if (position.state == kUnknownState) position.state = parser().start(work_left);
  for (; position.bytes_read < text.size() && work_left > 0; --work_left) {
    const auto byte = static_cast<std::uint8_t>(text[position.bytes_read++]);
    position.state = parser().next(position.state, byte, work_left);
    PLAIT_CHECK(position.state > 0);  // A mask has allowed these bytes.
    position.unique.read(static_cast<char>(byte), parser(), position.state);
  }
  return position.bytes_read == text.size();
}

void Matcher::start_mask(Work& work_left) {
  Position& position = positions_.back();
  position.is_too_costly = position.state == kOverflowState;
  if (position.is_too_costly) return;
  state_items_ = parser().reachable_items(position.state);
  work_left -= 4 * state_items_;
  position.is_too_costly = state_items_ > kMaxStateItems;
  for (const TokenId marker : roles_.markers) {
    StateId state = position.state;
    for (const char byte : vocabulary_.text_of(marker)) {
      if (state > 0) state = parser().next(state, static_cast<std::uint8_t>(byte), work_left);
    }
    if (state > 0) position.markers.push_back(marker);
    position.is_too_costly |= state == kOverflowState;
  }
  if (position.is_too_costly) return;

  if (const auto known = entry_.masks.find(position.state); known != entry_.masks.end()) {
    position.tokens = known->second;
  } else {
    builder_.emplace(vocabulary_, position.state);
    work_left -= vocabulary_.mask_words() / 2;
  }
}

void Matcher::continue_mask(Work& work_left) {
  const MaskBuilder::Status status = builder_->run(parser(), work_left);
  if (status == MaskBuilder::Status::pending) return;
  Position& position = positions_.back();
  position.is_too_costly = status == MaskBuilder::Status::too_costly;
  if (!position.is_too_costly) {
    std::shared_ptr<const TokenSet>& cached = entry_.masks[position.state];
    if (!cached) {
      cached = std::make_shared<const TokenSet>(builder_->mask());
      entry_.mask_bytes += cached->memory_bytes();
    }
    position.tokens = cached;
  }
  builder_.reset();
}

// The result depends on the text, and not only on the state, so it is not cached.
void Matcher::keep_items_unique(Work& work_left) {
  Position& position = positions_.back();
  std::vector<std::uint32_t> mask(vocabulary_.mask_words());
  position.tokens->write(mask);
  position.unique.filter(mask, vocabulary_, parser(), position.state, work_left);
  position.tokens = std::make_shared<const TokenSet>(mask);
  std::erase_if(position.markers, [&](TokenId marker) {
    return !position.unique.allows(vocabulary_.text_of(marker), parser(), position.state,
                                   work_left);
  });
  position.is_out_of_items = std::ranges::count(mask, 0U) == std::ssize(mask);
  if (!position.is_out_of_items) return;
  position.tokens = nullptr;
  position.is_too_costly = true;
}

bool Matcher::allows(const Position& position, TokenId token) const {
  return position.tokens && !std::ranges::binary_search(roles_.stops, token) &&
         (position.tokens->contains(token) || std::ranges::count(position.markers, token) > 0);
}

size_t Matcher::find_child(size_t parent, TokenId draft) const {
  for (size_t index = parent + 1; index < positions_.size(); ++index) {
    if (positions_[index].parent == parent && positions_[index].draft == draft) return index;
  }
  return 0;
}

int Matcher::count_allowed(std::span<const TokenId> drafts) {
  size_t reached = 0;
  return follow(drafts, reached);
}

// A draft whose mask is too costly is left out like a wrong one. Only if the model itself samples
// that token does the request fail, just as it would with no draft.
int Matcher::follow(std::span<const TokenId> drafts, size_t& reached) {
  if (!positions_[0].is_ready()) return 0;
  size_t count = 0;
  for (; count < drafts.size(); ++count) {
    if (const size_t child = find_child(reached, drafts[count])) {
      reached = child;
      continue;
    }
    const Position& last = positions_[reached];
    if (!allows(last, drafts[count])) break;
    positions_.push_back(
        {.parent = reached, .draft = drafts[count], .state = last.state, .unique = last.unique});
    if (!work_on_last(allowance_) || positions_.back().is_too_costly) {
      builder_.reset();
      positions_.pop_back();
      break;
    }
    reached = positions_.size() - 1;
  }
  return static_cast<int>(count);
}

void Matcher::keep_subtree(size_t root) {
  constexpr size_t kDropped = std::numeric_limits<size_t>::max();
  std::vector<size_t> moved_to(positions_.size(), kDropped);
  size_t kept = 0;
  for (size_t index = root; index < positions_.size(); ++index) {
    const size_t parent = index == root ? 0 : moved_to[positions_[index].parent];
    if (parent == kDropped) continue;
    positions_[kept] = std::move(positions_[index]);
    positions_[kept].parent = parent;
    moved_to[index] = kept++;
  }
  positions_.resize(kept);
}

void Matcher::list_allowed(std::span<const TokenId> drafts, std::span<std::uint32_t> mask) {
  if (Work unlimited = kUnlimitedWork; drafts.empty() && !positions_[0].is_ready()) {
    work_on_last(unlimited);
  }
  size_t reached = 0;
  if (follow(drafts, reached) < std::ssize(drafts) || !positions_[reached].tokens) {
    std::ranges::fill(mask, 0);
    return;
  }
  const Position& position = positions_[reached];
  position.tokens->write(mask);
  for (const TokenId id : position.markers) add_token(mask, id);
  if (!parser().accepts(position.state)) return;
  for (const TokenId id : roles_.stops) {
    if (id / 32 < std::ssize(mask)) add_token(mask, id);
  }
}

bool Matcher::advance(TokenId token) {
  const size_t bytes_read = positions_[0].bytes_read;
  text_ += vocabulary_.text_of(token);
  waiting_since_ = ++cache_.clock_;
  if (const size_t child = find_child(0, token)) {
    keep_subtree(child);
    positions_[0].bytes_read = text_.size();
  } else {
    builder_.reset();
    positions_ = {{.bytes_read = bytes_read,
                   .state = positions_[0].state,
                   .unique = std::move(positions_[0].unique)}};
    for (bool is_read = false; !is_read; cache_.note_use(entry_)) {
      Work left = kWorkAtOnce;
      is_read = read_text(left);
    }
  }
  return !parser().can_read(positions_[0].state);
}

std::string_view Matcher::fault() const {
  if (!positions_[0].is_too_costly) return {};
  if (positions_[0].is_out_of_items) {
    return "The answer needs another item or key, and all are used. Lower minItems or "
           "minProperties.";
  }
  return "The answer is nested too deeply, or can be parsed in too many ways. Make the grammar "
         "less ambiguous.";
}

void Matcher::list_roots(std::vector<StateId*>& roots) {
  for (Position& position : positions_) roots.push_back(&position.state);
  if (builder_) builder_->list_roots(roots);
}

bool Matcher::drop_state() {
  const bool had_state = positions_[0].state != kUnknownState;
  builder_.reset();
  positions_.assign(1, Position());
  return had_state;
}

}  // namespace plait::grammar
