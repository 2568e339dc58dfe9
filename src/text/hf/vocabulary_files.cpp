#include "text/hf/vocabulary_files.h"

#include <simdjson.h>

#include <algorithm>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "base/error.h"
#include "base/json_writer.h"
#include "base/utf8.h"

namespace plait::text::hf {
namespace {

namespace dom = simdjson::dom;

constexpr std::uint64_t kMaxTokens = 1 << 22;  // Sixteen times the largest vocabulary in use.

template <class Wanted, class Element>
Wanted expect(Element element, std::string_view complaint) {
  Wanted value{};
  if (std::move(element).get(value) != simdjson::SUCCESS) fail("{}", complaint);
  return value;
}

dom::object parse_object(dom::parser& parser, std::string text) {
  text.reserve(text.size() + simdjson::SIMDJSON_PADDING);  // This spares the parser a copy.
  dom::element root;
  if (const simdjson::error_code error = parser.parse(text).get(root)) {
    fail("it is cut short or is not JSON ({}); download it again", simdjson::error_message(error));
  }
  return expect<dom::object>(root, "it is not a JSON object");
}

Vocabulary read_vocabulary(dom::object entries) {
  std::vector<std::string_view> spellings;
  for (const dom::key_value_pair entry : entries) {
    std::uint64_t id = 0;
    if (entry.value.get(id) != simdjson::SUCCESS || id >= kMaxTokens) {
      fail("the id of the token \"{}\" is not a whole number below {}", entry.key, kMaxTokens);
    }
    if (id >= spellings.size()) spellings.resize(id + 1);
    if (!spellings[id].empty()) {
      fail("the tokens \"{}\" and \"{}\" both have the id {}", spellings[id], entry.key, id);
    }
    spellings[id] = entry.key;
  }
  if (spellings.empty()) fail("the vocabulary is empty");
  return Vocabulary(spellings);
}

void read_scored_pieces(dom::array entries, TokenizerSpec& spec) {
  constexpr std::string_view kComplaint = "an entry of the vocabulary is not a token and its score";
  std::vector<std::string_view> spellings;
  std::vector<double> scores;
  for (const dom::element entry : entries) {
    if (spellings.size() == kMaxTokens) fail("it has more than {} tokens", kMaxTokens);
    const auto pair = expect<dom::array>(entry, kComplaint);
    spellings.push_back(expect<std::string_view>(pair.at(0), kComplaint));
    scores.push_back(expect<double>(pair.at(1), kComplaint));
  }
  if (spellings.empty()) fail("the vocabulary is empty");
  scores.shrink_to_fit();
  spec.bpe.vocabulary = Vocabulary(spellings);
  spec.unigram = {std::move(scores)};
}

void add_merge(std::string_view left, std::string_view right, BpeSpec& bpe) {
  const auto id_of = [&](std::string_view spelling) {
    const auto id = bpe.vocabulary.find(spelling);
    if (!id) {
      fail("merge {} needs the token \"{}\", which the vocabulary lacks", bpe.merges.size() + 1,
           utf8::repair(spelling));
    }
    return *id;
  };
  bpe.merges.push_back({id_of(left), id_of(right), id_of(std::string(left).append(right))});
}

void read_merges(dom::array merges, BpeSpec& bpe) {
  constexpr std::string_view kComplaint = "a merge is neither a string nor a pair of strings";
  bpe.merges.reserve(merges.size());
  for (const dom::element merge : merges) {
    if (std::string_view line; merge.get(line) == simdjson::SUCCESS) {
      add_merge_line(line, bpe);
      continue;
    }
    const auto pair = expect<dom::array>(merge, kComplaint);
    if (pair.size() != 2) fail("{}", kComplaint);
    add_merge(expect<std::string_view>(pair.at(0), kComplaint),
              expect<std::string_view>(pair.at(1), kComplaint), bpe);
  }
}

void copy_members(dom::object object, std::initializer_list<std::string_view> skipped,
                  JsonWriter& json) {
  for (const dom::key_value_pair member : object) {
    if (std::ranges::count(skipped, member.key) > 0) continue;
    json.key(member.key).raw(simdjson::minify(member.value));
  }
}

}  // namespace

void add_merge_line(std::string_view line, BpeSpec& bpe) {
  if (line.starts_with("#version")) return;
  if (std::ranges::count(line, ' ') != 1) {
    fail("merge {} is not two tokens with a space between them", bpe.merges.size() + 1);
  }
  const std::size_t space = line.find(' ');
  add_merge(line.substr(0, space), line.substr(space + 1), bpe);
}

std::string read_tokenizer_json_vocabulary(std::string text, TokenizerSpec& spec) {
  BpeSpec& bpe = spec.bpe;
  dom::parser parser;
  const dom::object root = parse_object(parser, std::move(text));
  const auto model = expect<dom::object>(root["model"], "it has no \"model\" object");
  // Early files, GPT-2's and BERT's among them, state no type.
  std::string_view type;
  if (model["type"].get(type) != simdjson::SUCCESS) {
    type = model["max_input_chars_per_word"].error() == simdjson::SUCCESS ? "WordPiece" : "BPE";
    if (model["vocab"].is_array()) type = "Unigram";
  }
  if (type == "Unigram") {
    read_scored_pieces(expect<dom::array>(model["vocab"], "the model has no \"vocab\" list"), spec);
  } else if (type == "BPE" || type == "WordPiece") {
    bpe.vocabulary =
        read_vocabulary(expect<dom::object>(model["vocab"], "the model has no \"vocab\" object"));
  } else {
    fail("the model type {} is not supported, only BPE, Unigram and WordPiece", type);
  }
  if (type == "BPE") {
    read_merges(expect<dom::array>(model["merges"], "the model has no \"merges\" list"), bpe);
  }

  // "truncation" and "padding" are left over from training; transformers turns them off too.
  return json_object([&](JsonWriter& json) {
    copy_members(root, {"model", "truncation", "padding"}, json);
    json.key("model").object([&] {
      copy_members(model, {"vocab", "merges", "type"}, json);
      json.member("type", type);
    });
  });
}

void read_vocab_json(std::string text, BpeSpec& bpe) {
  dom::parser parser;
  bpe.vocabulary = read_vocabulary(parse_object(parser, std::move(text)));
}

void read_vocab_txt(std::string_view text, BpeSpec& bpe) {
  std::vector<std::string_view> spellings;
  std::unordered_map<std::string_view, std::size_t> ids;
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    line = line.substr(0, line.find_last_not_of(" \t\r") + 1);
    if (!utf8::is_valid(line)) fail("line {} is not UTF-8", spellings.size() + 1);
    if (spellings.size() == kMaxTokens) fail("it has more than {} lines", kMaxTokens);
    // A repeated token has the id of its last line.
    if (const auto earlier = ids.find(line); earlier != ids.end()) spellings[earlier->second] = {};
    ids[line] = spellings.size();
    spellings.push_back(line);
  }
  if (spellings.empty()) fail("the vocabulary is empty");
  bpe.vocabulary = Vocabulary(spellings);
}

void read_merges_txt(std::string_view text, BpeSpec& bpe) {
  while (!text.empty()) {
    const auto end = std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; });
    const std::string_view line(text.begin(), end);
    if (!line.empty()) add_merge_line(line, bpe);
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
}

}  // namespace plait::text::hf
