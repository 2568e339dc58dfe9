#include "engine/load/pair_encoder.h"

#include <algorithm>
#include <climits>
#include <span>

#include "base/error.h"
#include "base/memory_ledger.h"

namespace plait::engine {
namespace {

using text::Author;
using text::MarkedText;

// Qwen3-Reranker was trained with this prompt, which its first files did not hold.
constexpr std::string_view kQwenInstruction =
    "Given a web search query, retrieve relevant passages that answer the query";
constexpr const char* kQwenPrompt[] = {
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and "
    "the Instruct provided. Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n"
    "<|im_start|>user\n<Instruct>: ",
    "\n<Query>: ", "\n<Document>: ", "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"};

// A template is rendered once with these, and what stands between them is kept.
constexpr std::string_view kPairMarkers[] = {"7Instruction1", "7Query2", "7Document3"};

std::array<std::string, 4> probe_pair_template(const ModelSpec& model,
                                               const text::ChatTemplate& chat_template,
                                               bool has_instruction) {
  const formats::EmbeddingSettings& settings = *model.embedding;
  Conversation conversation{.template_kwargs_json = settings.template_kwargs_json,
                            .add_generation_prompt = settings.add_generation_prompt};
  constexpr const char* kRoles[] = {"system", "query", "document"};
  for (int slot = has_instruction ? 0 : 1; slot < 3; ++slot) {
    conversation.messages.push_back({kRoles[slot], std::string(kPairMarkers[slot])});
  }
  std::string rest = chat_template.render_exact(conversation);
  std::array<std::string, 4> parts;
  for (int slot = has_instruction ? 0 : 1; slot < 3; ++slot) {
    const size_t at = rest.find(kPairMarkers[slot]);
    if (at == rest.npos && slot == 0) return {};
    if (at == rest.npos || rest.rfind(kPairMarkers[slot]) != at) {
      fail(
          "The chat template of {} must write the query once and then the document once, each from "
          "a message whose content is a string.",
          model.files.name());
    }
    parts[slot] = rest.substr(0, at);
    rest.erase(0, at + kPairMarkers[slot].size());
  }
  parts[3] = rest;
  return parts;
}

}  // namespace

PairEncoder::PairEncoder(const ModelSpec& model, const TextProcessor& processor, int max_tokens)
    : tokenizer_(processor.tokenizer()),
      control_(tokenizer_,
               processor.chat_template().value_or(text::ChatTemplate::from_source("", {})), {}),
      max_tokens_(max_tokens),
      instruction_(model.embedding->prompt) {
  const auto& chat_template = processor.chat_template();
  if (chat_template && chat_template->mentions("query") && chat_template->mentions("document")) {
    instructed_ = probe_pair_template(model, *chat_template, true);
    uninstructed_ = probe_pair_template(model, *chat_template, false);
  } else if (!model.hparams.is_encoder) {
    std::ranges::copy(kQwenPrompt, instructed_.begin());
    uninstructed_ = instructed_;
    uninstructed_[0] += kQwenInstruction;
  } else if (tokenizer_.pair_frame()) {
    has_prompts_ = false;
  } else {
    fail("{} is a reranker, but its tokenizer has no template for a pair of texts.",
         model.files.name());
  }
}

PairEncoder::Ids PairEncoder::encode_marked(const MarkedText& text, const char* field) const {
  constexpr size_t kMemoryPerByte = 22;
  WorkingMemory::take_briefly(kMemoryPerByte * text.text().size());
  try {
    return tokenizer_.encode_chat(text, control_);
  } catch (const Error& error) {
    throw RequestError(field, error.what());
  }
}

// Only as much of a long text is read as gives well over the tokens that are wanted.
PairEncoder::Ids PairEncoder::leading_ids(std::string_view text, std::int64_t wanted,
                                          const char* field) const {
  for (auto bytes = static_cast<size_t>(8 * (wanted + 64));; bytes *= 2) {
    Ids ids = encode_marked(MarkedText(std::string(text.substr(0, bytes)), Author::user), field);
    if (bytes >= text.size() || std::ssize(ids) >= wanted + 64) return ids;
  }
}

PairEncoder::Ids PairEncoder::encode_prompt(const Query& query, std::string_view text,
                                            std::string_view document) const {
  const Prompt& prompt = *query.prompt;
  MarkedText whole(prompt[0]);
  whole.append(query.instruction, Author::user).append(prompt[1]).append(text, Author::user);
  whole.append(prompt[2]).append(document, Author::user).append(prompt[3]);
  return encode_marked(whole, "documents");
}

PairEncoder::Query PairEncoder::read_query(const TextPair& pair) const {
  if (pair.query.empty()) reject("query", "The query is an empty string. It needs some text.");
  if (pair.max_document_tokens.value_or(1) < 1) {
    reject("max_tokens_per_doc", "max_tokens_per_doc must be at least 1, not {}.",
           *pair.max_document_tokens);
  }
  const std::string_view instruction = pair.instruction.value_or(instruction_);
  Query query;
  if (has_prompts_) {
    const bool is_instructed = !instruction.empty() && instructed_ != Prompt();
    if (!is_instructed && pair.instruction && !instruction.empty()) {
      reject("instruction", "This model's prompt has no place for an instruction. Leave it out.");
    }
    query = {leading_ids(pair.query, max_tokens_, "query"), max_tokens_,
             is_instructed ? &instructed_ : &uninstructed_, is_instructed ? instruction : ""};
    if (std::ssize(leading_ids(query.instruction, max_tokens_, "instruction")) < max_tokens_) {
      query.own_tokens = std::ssize(encode_prompt(query, "", ""));
    }
  } else {
    WorkingMemory::take_briefly(instruction.size() + pair.query.size());
    query = {leading_ids(std::string(instruction).append(pair.query), max_tokens_, "query"),
             std::ssize(in_frame({}, {}).input)};
  }
  if (query.own_tokens + 2 <= max_tokens_) return query;
  reject_as_too_long(pair.instruction ? "instruction" : "query", max_tokens_,
                     "but the reranker's prompt leaves none for the query and a document.");
}

// It is the strategy `longest_first` of the `tokenizers` package.
void PairEncoder::cut_to_fit(const TextPair& pair, std::int64_t room, Ids& query,
                             Ids& document) const {
  if (std::ssize(document) > pair.max_document_tokens.value_or(INT_MAX)) {
    document.resize(*pair.max_document_tokens);
  }
  if (std::ssize(query) + std::ssize(document) <= room) return;
  if (!pair.may_truncate) {
    reject_as_too_long("documents", max_tokens_,
                       "but the query and this document have more. Shorten them, or set truncate "
                       "to true.");
  }
  Ids& shorter = query.size() > document.size() ? document : query;
  Ids& longer = &shorter == &query ? document : query;
  shorter.resize(std::min<size_t>(shorter.size(), room / 2));
  longer.resize(room - shorter.size());
}

EmbeddingRequest PairEncoder::in_frame(const Ids& query, const Ids& document) const {
  const text::PairFrame<TokenId>& frame = *tokenizer_.pair_frame();
  EmbeddingRequest request;
  for (const Ids* part : {&frame.before, &query, &frame.between, &document, &frame.after}) {
    request.input.insert(request.input.end(), part->begin(), part->end());
  }
  request.input.shrink_to_fit();
  if (frame.second_type_from) {
    request.second_type_from =
        static_cast<int>(frame.before.size() + query.size()) + *frame.second_type_from;
  }
  return request;
}

EmbeddingRequest PairEncoder::encode(const Query& query, const TextPair& pair) const {
  const Ids whole = leading_ids(
      pair.document, std::max<std::int64_t>(max_tokens_, std::ssize(query.ids)), "documents");
  Ids first = query.ids;
  Ids second = whole;
  cut_to_fit(pair, max_tokens_ - query.own_tokens, first, second);
  if (!has_prompts_) return in_frame(first, second);

  // A prompt is encoded whole, since a token may span the start of a text. That may make room, so
  // the document is given a few tokens more, and then cut just before the prompt's end.
  const size_t spare = std::ssize(second) == pair.max_document_tokens ? 0 : 16;
  const auto start_of = [&](std::string_view text, const Ids& ids, size_t kept) {
    return kept < ids.size() ? tokenizer_.decode(std::span(ids).first(kept), false)
                             : std::string(text);
  };
  Ids ids = encode_prompt(query, start_of(pair.query, query.ids, first.size()),
                          start_of(pair.document, whole, second.size() + spare));
  if (const std::int64_t excess = std::ssize(ids) - max_tokens_; excess > 0) {
    const Ids ending = encode_marked(MarkedText(query.prompt->back()), "documents");
    const auto end = std::max<std::int64_t>(std::ssize(ids) - std::ssize(ending), excess);
    ids.erase(ids.begin() + (end - excess), ids.begin() + end);
  }
  ids.shrink_to_fit();
  return {.input = std::move(ids)};
}

}  // namespace plait::engine
