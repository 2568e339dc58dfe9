#include "engine/load/infill.h"

#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"

namespace plait::engine {
namespace {

struct FimSpelling {
  const char* prefix;
  const char* suffix;
  const char* middle;  // If it is null, the suffix comes first, and the answer follows the prefix.
  const char* repository = "";
  const char* file = "";
  const char* end = "";  // Besides the model's end ids.
};

constexpr FimSpelling kFimSpellings[] = {
    // Qwen, CodeGemma and Granite 4
    {"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|repo_name|>", "<|file_sep|>",
     "<|fim_pad|>"},
    // StarCoder and Granite 3, then SantaCoder
    {"<fim_prefix>", "<fim_suffix>", "<fim_middle>", "<repo_name>", "<file_sep>", "<fim_pad>"},
    {"<fim-prefix>", "<fim-suffix>", "<fim-middle>", "", "", "<fim-pad>"},
    // DeepSeek, Code Llama, GLM and Codestral
    {"<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"},
    {"▁<PRE>", "▁<SUF>", "▁<MID>", "", "", "▁<EOT>"},
    {"<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>"},
    {"[PREFIX]", "[SUFFIX]", nullptr},
};

class InfillWriter {
 public:
  InfillWriter(const TextProcessor& processor, int max_tokens)
      : processor_(processor), tokenizer_(processor.tokenizer()), max_tokens_(max_tokens) {
    const auto is_known = [&](const FimSpelling& each) {
      return find(each.prefix) && find(each.suffix) &&
             (each.middle == nullptr || find(each.middle));
    };
    const FimSpelling* found = std::ranges::find_if(kFimSpellings, is_known);
    if (found == std::end(kFimSpellings)) {
      reject("suffix",
             "This model has no tokens for filling in the middle, so it cannot take a suffix. "
             "Leave that out, or serve a code model such as Qwen2.5-Coder.");
    }
    fim_ = *found;
    for (const char* spelling : {fim_.prefix, fim_.suffix, fim_.middle, fim_.repository, fim_.file,
                                 fim_.end, "<|file_separator|>", "<|endoftext|>"}) {
      if (const auto id = find(spelling)) markers_.push_back(*id);
    }
  }

  Request write(const Infill& infill) {
    ids_.assign(tokenizer_.prefix_ids().begin(), tokenizer_.prefix_ids().end());
    if (!infill.files.empty()) add_files(infill.files);
    if (fim_.middle == nullptr) {
      add(fim_.suffix, infill.suffix, "suffix");
      add(fim_.prefix, infill.prefix + infill.middle, "prompt", /*starts_text=*/true);
    } else {
      add(fim_.prefix, infill.prefix, "prompt", /*starts_text=*/true);
      add(fim_.suffix, infill.suffix, "suffix");
      add(fim_.middle, infill.middle, "prompt");
    }
    // Any of the markers ends the gap.
    return {.prompt = std::move(ids_), .config = {.stop_token_ids = markers_}};
  }

 private:
  std::optional<TokenId> find(const char* spelling) const {
    if (spelling == nullptr || *spelling == '\0') return std::nullopt;
    const std::optional<TokenId> id = tokenizer_.find(spelling);
    return id && *id < processor_.usable_ids() ? id : std::nullopt;
  }

  void add_files(const std::vector<Infill::File>& files) {
    const bool has_separator = find(fim_.file).has_value();
    if (has_separator && find(fim_.repository)) add(fim_.repository, "project\n", "prompt");
    for (const Infill::File& file : files) {
      add(fim_.file, (has_separator ? "" : "\n\n") + file.name + '\n' + file.text, "prompt");
    }
    add(fim_.file, has_separator ? "file\n" : "\n\n", "prompt");
  }

  void add(const char* marker, const std::string& text, const char* field,
           bool starts_text = false) {
    if (const auto id = find(marker)) ids_.push_back(*id);
    if (std::ssize(ids_) / 2 > max_tokens_) {
      reject_as_too_long("prompt", max_tokens_, "but the start of this prompt has {}.",
                         ids_.size());
    }
    for (const TokenId id : encode(text, field, starts_text)) {
      const bool is_control = tokenizer_.is_special(id) || std::ranges::count(markers_, id) > 0;
      if (!is_control) {
        ids_.push_back(id);
        continue;
      }
      // Neither part of a control token's spelling is one.
      const std::string_view spelling = tokenizer_.token_bytes(id);
      const size_t head = spelling.empty() ? 0 : utf8::first_character(spelling).bytes;
      for (const std::string_view part : {spelling.substr(0, head), spelling.substr(head)}) {
        for (const TokenId plain : encode(std::string(part), field, false)) ids_.push_back(plain);
      }
    }
  }

  // SentencePiece puts a space before a text, which only the start of the file may have. After a
  // line end, it adds none.
  std::vector<TokenId> encode(const std::string& text, const char* field, bool starts_text) const {
    if (text.empty()) return {};
    const std::vector<TokenId> lead = tokenizer_.encode("\n", false);
    if (!starts_text && !lead.empty() && tokenizer_.token_bytes(lead[0]).starts_with(' ')) {
      std::vector<TokenId> ids = processor_.encode('\n' + text, false, field, max_tokens_);
      if (ids.size() >= lead.size() && std::equal(lead.begin(), lead.end(), ids.begin())) {
        ids.erase(ids.begin(), ids.begin() + std::ssize(lead));
        return ids;
      }
    }
    return processor_.encode(text, false, field, max_tokens_);
  }

  const TextProcessor& processor_;
  const text::Tokenizer& tokenizer_;
  int max_tokens_;
  FimSpelling fim_{};
  std::vector<TokenId> markers_;
  std::vector<TokenId> ids_;
};

}  // namespace

Request make_infill_request(const Infill& infill, const TextProcessor& processor, int max_tokens) {
  return InfillWriter(processor, max_tokens).write(infill);
}

}  // namespace plait::engine
