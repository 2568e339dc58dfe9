#include "text/history/trace.h"

#include <algorithm>
#include <map>

#include "text/jinja/strings.h"

namespace plait::text::history {
namespace {

// It goes after the first sign of a tag, and is taken out of the output. Neither JSON nor trimming
// touches it.
constexpr char kTagBreaker = '\x7F';
constexpr std::string_view kSpaces = " \t\n\v\f\r\x1C\x1D\x1E\x1F";
constexpr auto kNowhere = std::string_view::npos;

bool is_ascii_space(char byte) { return byte <= ' ' && kSpaces.find(byte) != kNowhere; }

// Removes and returns the first word of the text, or the white space before it.
std::string_view take_word(std::string_view& text) {
  const bool is_gap = is_ascii_space(text.front());
  size_t size = 1;
  while (size < text.size() && is_ascii_space(text[size]) == is_gap) ++size;
  const std::string_view word = text.substr(0, size);
  text.remove_prefix(size);
  return word;
}

std::string with_tags_broken(std::string_view text, const TemplateWords& words) {
  std::string result;
  while (!text.empty()) {
    const std::string_view word = take_word(text);
    const bool is_kept = words.is_switch(word);
    for (const char byte : word) {
      result += byte;
      if (!is_kept && (byte == '<' || byte == '[' || byte == '/')) result += kTagBreaker;
    }
  }
  return result;
}

}  // namespace

TemplateWords::TemplateWords(std::string_view source) : source_(source) {
  constexpr size_t kMaxSwitches = 16;
  for (size_t at = source.find('/', 1); at != kNowhere; at = source.find('/', at + 1)) {
    const char quote = source[at - 1];
    if (quote != '"' && quote != '\'') continue;
    const size_t end = source.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", at + 1);
    if (end == kNowhere || end == at + 1 || source[end] != quote) continue;
    const std::string_view word = source.substr(at, end - at);
    if (!is_switch(word) && switches_.size() < kMaxSwitches) switches_.emplace_back(word);
  }
}

bool TemplateWords::quotes(std::string_view word) const {
  return std::ranges::any_of(std::string_view("'\""), [&](char quote) {
    return source_.find(quote + std::string(word) + quote) != kNowhere;
  });
}

bool TemplateWords::is_switch(std::string_view word) const {
  return word.starts_with('/') && std::ranges::count(switches_, word) > 0;
}

// The first sign is left out of the search, so that knowing </think> counts for <think>.
bool TemplateWords::opens_with_known_tag(std::string_view text) const {
  constexpr size_t kShortest = 5;
  constexpr size_t kLongest = 32;
  text = jinja::strip_left(text).substr(0, kLongest);
  if (!text.starts_with('<') && !text.starts_with('[')) return false;
  const size_t last = text.find_first_of(">]");
  return last != kNowhere && last >= kShortest && source_.find(text.substr(1, last)) != kNowhere;
}

std::size_t Trace::needed_bytes(std::string_view text) const {
  std::size_t bytes = 0;
  for (text = jinja::strip(text); !text.empty();) {
    const std::string_view word = take_word(text);
    if (!is_ascii_space(word.front()) && !words_.is_switch(word)) bytes += word.size();
  }
  return bytes;
}

MarkedText Trace::required(std::string text) {
  sources_.push_back({.needed = needed_bytes(text)});
  return MarkedText(std::move(text),
                    {Author::user, static_cast<std::uint32_t>(sources_.size() - 1)});
}

// Numbers the text, and hides the tags of authors who are trusted no more than `hidden_from`.
MarkedText Trace::follow(const MarkedText& text, Author hidden_from) {
  const auto number = static_cast<std::uint32_t>(sources_.size());
  Source& source = sources_.emplace_back();
  const bool can_hide = text.text().find(kTagBreaker) == kNowhere;
  MarkedText result;
  text.for_each_run([&](std::string_view run, Origin origin) {
    if (can_hide && hidden_from != Author::chat_template && origin.author >= hidden_from) {
      source.hides_tags = true;
      result.append(with_tags_broken(run, words_), {origin.author, number});
    } else {
      result.append(run, {origin.author, number});
    }
  });
  return result;
}

MarkedText Trace::content(const MarkedText& text, bool is_assistants) {
  const bool has_thinking = is_assistants && words_.opens_with_known_tag(text.text());
  const bool hides_all =
      hidden_ == HiddenTags::all || (hidden_ == HiddenTags::outside_thinking && !has_thinking);
  const Author otherwise = is_assistants ? Author::user : Author::chat_template;
  MarkedText result = follow(text, hides_all ? Author::assistant : otherwise);
  result.for_each_run([&](std::string_view run, Origin origin) {
    // Whatever comes before the last tag may be thinking.
    if (has_thinking && origin.author == Author::assistant) {
      run.remove_prefix(run.find_last_of(">]") + 1);
    }
    if (origin.author != Author::chat_template) sources_.back().needed += needed_bytes(run);
  });
  return result;
}

MarkedText Trace::reasoning(const MarkedText& text) {
  return hidden_ == HiddenTags::in_calls ? text : follow(text, Author::assistant);
}

void Trace::note_text_beside_call(const MarkedText& content, const MarkedText& name) {
  beside_calls_.push_back({content, name.origin_of(name.text()).source});
}

MarkedText Trace::finish(const MarkedText& output, std::string_view call_opener) {
  const std::string_view text = output.text();
  output.for_each_run([&](std::string_view run, Origin origin) {
    Source& source = sources_[origin.source];
    source.printed += run.size() - std::ranges::count_if(run, is_ascii_space);
    source.first_at = std::min<std::size_t>(source.first_at, run.data() - text.data());
  });

  std::map<std::size_t, const MarkedText*> insertions;
  for (const auto& [content, name] : beside_calls_) {
    Source& source = sources_[content.origin_of(content.text()).source];
    const std::size_t at = sources_[name].first_at;
    if (call_opener.empty() || source.printed > 0 || source.needed == 0 || name == 0) continue;
    if (at == kNowhere || !text.substr(0, at).ends_with(call_opener)) continue;
    insertions[at - call_opener.size()] = &content;
    source.printed = source.needed;
  }
  MarkedText whole;
  std::size_t copied = 0;
  for (const auto& [at, content] : insertions) {
    whole.append(output, text.substr(copied, at - copied)).append(*content);
    if (!is_ascii_space(content->text().back())) whole.append("\n");
    copied = at;
  }
  whole.append(output, text.substr(copied));

  MarkedText prompt;
  prompt.reserve(whole.text().size());
  whole.for_each_run([&](std::string_view run, Origin origin) {
    for (size_t at = 0;
         sources_[origin.source].hides_tags && (at = run.find(kTagBreaker)) != kNowhere;) {
      prompt.append(run.substr(0, at), origin.author);
      run.remove_prefix(at + 1);
    }
    prompt.append(run, origin.author);
  });
  return prompt;
}

std::size_t Trace::lost_bytes() const {
  std::size_t bytes = 0;
  for (const Source& source : sources_)
    bytes += source.needed - std::min(source.printed, source.needed);
  return bytes;
}

}  // namespace plait::text::history
