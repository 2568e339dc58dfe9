#include "text/pipeline.h"

#include <utility>

#include "base/error.h"
#include "text/bert_steps.h"
#include "text/byte_spelling.h"
#include "text/character_map.h"
#include "text/normal_forms.h"

namespace plait::text {
namespace {

// NFKC, the most expansive step, makes a text at most 11 times as long.
constexpr std::size_t kMaxGrowth = 64;

bool stay_together(step::Split::Matches matches, bool first_matched, bool second_matched) {
  using Matches = step::Split::Matches;
  if (matches == Matches::contiguous) return first_matched == second_matched;
  if (matches == Matches::merged_with_previous) return !first_matched && second_matched;
  if (matches == Matches::merged_with_next) return first_matched && !second_matched;
  return false;
}

}  // namespace

Pipeline::Pipeline(std::span<const Step> steps, std::size_t input_bytes, SegmentSink sink)
    : steps_(steps),
      sink_(std::move(sink)),
      outputs_(steps.size()),
      allowance_bytes_(kMaxGrowth * (input_bytes + 16)) {}

void Pipeline::run(std::size_t index, std::string_view segment, bool at_start) {
  if (segment.empty()) return;
  if (index == steps_.size()) {
    sink_(segment, at_start);
  } else if (std::holds_alternative<step::Split>(steps_[index])) {
    split(index, segment, at_start);
  } else {
    std::string& out = outputs_[index];
    out.clear();
    rewrite(steps_[index], segment, at_start, out);
    check_growth(out);
    allowance_bytes_ -= out.size();
    run(index + 1, out, at_start);
  }
}

// The segment is a row of parts, each a match or the text between two. Neighbours may stay
// together.
void Pipeline::split(std::size_t index, std::string_view segment, bool at_start) {
  const auto& how = std::get<step::Split>(steps_[index]);
  std::size_t begin = 0;
  std::size_t end = 0;
  bool last_matched = false;

  const auto pass_on = [&] {
    if (!last_matched || how.matches != step::Split::Matches::removed) {
      run(index + 1, segment.substr(begin, end - begin), at_start && begin == 0);
    }
    begin = end;
  };
  const auto add_part = [&](std::size_t part_end, bool matched) {
    if (!stay_together(how.matches, last_matched, matched)) pass_on();
    end = part_end;
    last_matched = matched;
  };

  for (auto match = how.pattern.next(segment); match; match = how.pattern.next(segment, match)) {
    if (match->begin > end) add_part(match->begin, how.invert);
    add_part(match->end, !how.invert);
  }
  if (end < segment.size()) add_part(segment.size(), how.invert);
  pass_on();
}

void Pipeline::rewrite(const Step& step, std::string_view segment, bool at_start,
                       std::string& out) const {
  if (const auto* form = std::get_if<step::NormalizeUnicode>(&step)) {
    normalize_unicode(segment, *form, out);
  } else if (const auto* parts = std::get_if<step::NormalizeBert>(&step)) {
    normalize_bert(segment, *parts, out);
  } else if (const auto* mapping = std::get_if<step::MapCharacters>(&step)) {
    mapping->map->apply(segment, out);
  } else if (const auto* prepend = std::get_if<step::Prepend>(&step)) {
    const bool present = prepend->unless_present && segment.starts_with(prepend->text);
    if (!present && (at_start || !prepend->only_at_start)) out += prepend->text;
    out += segment;
  } else if (const auto* replace = std::get_if<step::Replace>(&step)) {
    const Pattern& pattern = replace->pattern;
    std::size_t done = 0;
    for (auto match = pattern.next(segment); match; match = pattern.next(segment, match)) {
      out.append(segment, done, match->begin - done).append(replace->replacement);
      check_growth(out);
      done = match->end;
    }
    out.append(segment, done);
  } else {
    spell_bytes(segment, out);
  }
}

void Pipeline::check_growth(const std::string& out) const {
  if (out.size() > allowance_bytes_) {
    fail("The tokenizer's steps rewrite this text to over {} times its size.", kMaxGrowth);
  }
}

}  // namespace plait::text
