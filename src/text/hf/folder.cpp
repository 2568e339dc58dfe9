#include "text/hf/folder.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdint>
#include <map>
#include <set>
#include <utility>

#include "text/folder_files.h"
#include "text/hf/bert_parts.h"
#include "text/hf/fields.h"
#include "text/hf/known_keys.h"
#include "text/hf/overrides.h"
#include "text/hf/tokenizer_json.h"
#include "text/hf/vocabulary_files.h"
#include "text/own_classes.h"
#include "text/rwkv_vocabulary.h"
#include "text/sentencepiece_model.h"
#include "text/tiktoken_model.h"

namespace plait::text::hf {
namespace {

namespace fs = std::filesystem;

// What transformers' tokenizer classes assume for a role that the files leave out.
struct DefaultToken {
  std::string_view family;
  const char* role;
  const char* text;
};
constexpr DefaultToken kDefaultTokens[] = {
    {"gpt2", "bos_token", "<|endoftext|>"},  {"gpt2", "eos_token", "<|endoftext|>"},
    {"gpt2", "unk_token", "<|endoftext|>"},  {"qwen2", "eos_token", "<|endoftext|>"},
    {"qwen2", "unk_token", "<|endoftext|>"}, {"qwen2", "pad_token", "<|endoftext|>"},
    {"llama", "bos_token", "<s>"},           {"llama", "eos_token", "</s>"},
    {"llama", "unk_token", "<unk>"},         {"gemma", "bos_token", "<bos>"},
    {"gemma", "eos_token", "<eos>"},         {"gemma", "unk_token", "<unk>"},
    {"gemma", "pad_token", "<pad>"},         {"bert", "unk_token", "[UNK]"},
    {"bert", "sep_token", "[SEP]"},          {"bert", "pad_token", "[PAD]"},
    {"bert", "cls_token", "[CLS]"},          {"bert", "mask_token", "[MASK]"},
    {"mpnet", "unk_token", "[UNK]"},
};
// RoBERTa, XLM-RoBERTa and MPNet also have these.
constexpr std::pair<const char*, const char*> kRobertaTokens[] = {
    {"bos_token", "<s>"},   {"eos_token", "</s>"},  {"cls_token", "<s>"},    {"sep_token", "</s>"},
    {"unk_token", "<unk>"}, {"pad_token", "<pad>"}, {"mask_token", "<mask>"}};

bool is_roberta_like(const std::string& family) {
  return family == "roberta" || family == "xlmroberta" || family == "mpnet";
}

// Puts the file's name before any complaint about its content.
template <class Action>
void about(const fs::path& path, Action action) {
  try {
    action();
  } catch (const Error& error) {
    fail("Cannot use {}: {}.", path.string(), error.what());
  }
}

Json read_optional_object(const fs::path& path) {
  if (!is_present(path)) return Json::object();
  Json object = read_model_json(path);
  if (!object.is_object()) fail("Cannot use {}: it is not a JSON object.", path.string());
  return object;
}

// "GPT2TokenizerFast" gives "gpt2", which is also how config.json names that family.
std::string read_family(const fs::path& folder, const Json& config) {
  const Json& name = member(config, "tokenizer_class");
  const Json value =
      name.is_string() ? name : member(read_optional_object(folder / "config.json"), "model_type");
  std::string family = value.is_string() ? value.get<std::string>() : "";
  family = family.substr(0, family.find("Tokenizer"));
  for (char& c : family) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (family == "xlm-roberta") return "xlmroberta";
  return family == "codegen" ? "gpt2" : family;
}

// These two files hold no normalizer or pre-tokenizer, so the tokenizer class decides them.
TokenizerSpec read_vocab_and_merges(const fs::path& folder, const std::string& family,
                                    bool add_prefix_space) {
  if (family != "gpt2" && family != "qwen2" && family != "roberta") {
    fail(
        "{} has no tokenizer.json. vocab.json and merges.txt are enough only if tokenizer_class in "
        "tokenizer_config.json is GPT2Tokenizer, Qwen2Tokenizer or RobertaTokenizer.",
        folder.string());
  }
  TokenizerSpec spec{.decoding = {.spelled_bytes = true}};
  std::string vocab = read_model_text(folder / "vocab.json");
  about(folder / "vocab.json", [&] { read_vocab_json(std::move(vocab), spec.bpe); });
  const std::string merges = read_model_text(folder / "merges.txt");
  about(folder / "merges.txt", [&] { read_merges_txt(merges, spec.bpe); });

  auto& steps = spec.pre_tokenizer;
  if (family == "qwen2") {
    spec.normalizer.emplace_back(step::NormalizeUnicode{.compose = true});
    steps.emplace_back(step::Split{Pattern::regex(kQwen2Words)});
  }
  if (add_prefix_space) steps.emplace_back(step::Prepend{.text = " ", .unless_present = true});
  if (family != "qwen2") steps.emplace_back(step::Split{Pattern::regex(kGpt2Words)});
  steps.emplace_back(step::SpellBytes{});
  return spec;
}

// The special tokens that the settings files mention. A later file overrides an earlier one.
struct SpecialTokens {
  std::map<std::string, AddedToken> by_role;  // A role that is set to null has an empty text.
  std::vector<AddedToken> others;

  void read(const Json& settings) {
    for (const auto& entry : settings.items()) {
      const std::string& key = entry.key();
      const Json& value = entry.value();
      if (key == "additional_special_tokens" || key == "extra_special_tokens" ||
          key == "model_specific_special_tokens") {
        read_extras(value);
      } else if (key.ends_with("_token") && (value.is_string() || value.is_object())) {
        by_role[key] = read_added_token(value, true);
      } else if (key.ends_with("_token") && value.is_null()) {
        by_role[key] = {};
      }
    }
  }

  void read_extras(const Json& extras) {
    for (const auto& entry : extras.items()) {
      AddedToken& token = extras.is_object() ? by_role[entry.key()] : others.emplace_back();
      token = read_added_token(entry.value(), true);
    }
  }

  // Returns them in the order in which transformers numbers those that the vocabulary lacks.
  std::vector<AddedToken> all() const {
    std::vector<AddedToken> tokens;
    for (const char* role : {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token"}) {
      if (by_role.contains(role)) tokens.push_back(by_role.at(role));
    }
    for (const auto& entry : by_role) tokens.push_back(entry.second);
    tokens.insert(tokens.end(), others.begin(), others.end());
    return tokens;
  }
};

using TokensById = std::map<std::int64_t, AddedToken>;

TokensById read_added_tokens_decoder(const Json& decoder) {
  TokensById tokens;
  for (const auto& entry : decoder.items()) {
    const std::string& key = entry.key();
    std::int64_t id = 0;
    const char* end = key.data() + key.size();
    if (key.empty() || std::from_chars(key.data(), end, id).ptr != end) {
      fail("added_tokens_decoder has the key \"{}\", which is not an id", key);
    }
    tokens[id] = read_added_token(entry.value(), false);
  }
  return tokens;
}

TokensById read_added_tokens_json(const Json& ids, const SpecialTokens& specials) {
  std::set<std::string> special_texts;
  for (const AddedToken& token : specials.all()) special_texts.insert(token.text);
  TokensById tokens;
  for (const auto& entry : ids.items()) {
    if (!entry.value().is_number_integer()) fail("the id of \"{}\" is not a number", entry.key());
    tokens[entry.value().get<std::int64_t>()] =
        read_added_token(entry.key(), special_texts.contains(entry.key()));
  }
  return tokens;
}

void add_settings(const fs::path& folder, const Json& config, const std::string& family,
                  TokenizerSpec& spec) {
  std::set<std::string> added;
  for (const AddedToken& token : spec.added_tokens) added.insert(token.text);

  SpecialTokens specials;
  TokensById listed;
  const Json& decoder = member(config, "added_tokens_decoder");
  about(folder / "tokenizer_config.json", [&] {
    if (flag(config, "split_special_tokens")) {
      fail("split_special_tokens is not supported. Set it to false in a copy of the model");
    }
    specials.read(config);
    listed = read_added_tokens_decoder(decoder);
  });
  if (decoder.is_null()) {  // Older folders have these two files instead.
    const Json roles = read_optional_object(folder / "special_tokens_map.json");
    about(folder / "special_tokens_map.json", [&] { specials.read(roles); });
    const Json ids = read_optional_object(folder / "added_tokens.json");
    about(folder / "added_tokens.json", [&] { listed = read_added_tokens_json(ids, specials); });
    std::erase_if(listed, [&](const auto& entry) { return added.contains(entry.second.text); });
  }
  for (const auto& [id, token] : listed) {
    spec.added_tokens.push_back(token);
    added.insert(token.text);
  }

  const auto assume = [&](const char* role, const char* text) {
    if (!added.contains(text) && !spec.bpe.vocabulary.find(text)) return;
    specials.by_role.try_emplace(role, AddedToken{.text = text, .special = true});
  };
  for (const DefaultToken& token : kDefaultTokens) {
    if (token.family == family) assume(token.role, token.text);
  }
  for (const auto& [role, text] : kRobertaTokens) {
    if (is_roberta_like(family)) assume(role, text);
  }
  for (const AddedToken& token : specials.all()) {
    if (added.insert(token.text).second) spec.added_tokens.push_back(token);
  }
  for (const auto& [role, token] : specials.by_role) {
    if (!token.text.empty()) spec.named_tokens[role] = token.text;
  }
}

TokenizerSpec read_bert_folder(const fs::path& folder, const Json& config,
                               const std::string& family) {
  TokenizerSpec spec;
  const std::string lines = read_model_text(folder / "vocab.txt");
  about(folder / "vocab.txt", [&] { read_vocab_txt(lines, spec.bpe); });
  add_settings(folder, config, family, spec);
  about(folder / "tokenizer_config.json", [&] { add_bert_steps(config, spec); });
  const Framing framing = family == "bert" ? Framing::bert : Framing::roberta;
  about(folder / "vocab.txt", [&] { add_bert_tokens(framing, spec); });
  return spec;
}

TokenizerSpec read_xlm_roberta_folder(const fs::path& path, const Json& config) {
  TokenizerSpec spec;
  const std::string bytes = read_model_bytes(path);
  about(path,
        [&] { spec = read_xlm_roberta_model(bytes, flag(config, "add_prefix_space", true)); });
  add_settings(path.parent_path(), config, "xlmroberta", spec);
  about(path, [&] { frame_with_named_tokens(Framing::roberta, spec); });
  return spec;
}

TokensById added_tokens_in(const fs::path& folder, const Json& config) {
  TokensById added;
  about(folder / "tokenizer_config.json",
        [&] { added = read_added_tokens_decoder(member(config, "added_tokens_decoder")); });
  return added;
}

// These files hold no pre-tokenizer, so the tokenizer class decides it.
struct TiktokenClass {
  std::string_view family;
  const char* file;
  std::string_view words;
  void (*finish)(TokenizerSpec&) = nullptr;
};
constexpr TiktokenClass kTiktokenClasses[] = {
    {"chatglm4", "tokenizer.model", kLlama3Words, finish_glm4_tokenizer},
    {"qwen", "qwen.tiktoken", kQwen2Words, finish_qwen_tokenizer},
    {"tiktoken", "tiktoken.model", kKimiWords},
};

TokenizerSpec read_tiktoken_folder(const fs::path& folder, const Json& config,
                                   const TiktokenClass& kind) {
  const TokensById added = kind.finish ? TokensById() : added_tokens_in(folder, config);
  TokenizerSpec spec;
  const std::string lines = read_model_text(folder / kind.file);
  about(folder / kind.file, [&] { spec = read_tiktoken_model(lines, kind.words, added); });
  if (kind.finish) kind.finish(spec);
  add_settings(folder, config, std::string(kind.family), spec);
  return spec;
}

std::optional<fs::path> find_rwkv_vocabulary(const fs::path& folder, const std::string& family) {
  for (const char* file : {"rwkv_vocab_v20230424.txt", "tokenizer_model"}) {
    if (is_present(folder / file)) return folder / file;
  }
  const fs::path lines = folder / "vocab.txt";
  return family.starts_with("rwkv") && is_present(lines) ? std::optional(lines) : std::nullopt;
}

TokenizerSpec read_rwkv_vocabulary(const fs::path& path, const Json& config) {
  const bool is_text = path.extension() == ".txt";
  const std::string content = is_text ? read_model_text(path) : read_model_bytes(path);
  TokenizerSpec spec;
  about(path, [&] {
    const Json& first = member(member(config, "added_tokens_decoder"), "0");
    spec = make_rwkv_spec(is_text ? read_rwkv_lines(content) : read_rwkv_message_pack(content),
                          string_at(first, "content", "<s>"));
  });
  return spec;
}

}  // namespace

TokenizerSpec read_tokenizer_folder(const fs::path& folder, UnknownKeys unknown,
                                    const std::optional<std::string>& model_type) {
  const fs::path config_path = folder / "tokenizer_config.json";
  const Json config = read_optional_object(config_path);
  if (unknown == UnknownKeys::refused) {
    about(config_path, [&] { refuse_unknown_config_keys(config); });
  }
  const std::string family = read_family(folder, config);
  TokenizerSpec spec;

  // As in transformers, add_bos_token and add_eos_token yield to this file.
  if (const fs::path path = folder / "tokenizer.json"; is_present(path)) {
    std::string text = read_model_text(path);
    about(path, [&] { spec = read_tokenizer_json(std::move(text), unknown); });
    about(config_path, [&] {
      apply_overrides(config, family, spec);
      if (model_type) apply_llama_class(config, *model_type, spec);
      if (!flag(config, "fix_mistral_regex")) return;
      fix_mistral_regex(read_optional_object(folder / "config.json"), spec);
    });
    add_settings(folder, config, family, spec);
    return spec;
  }

  if ((family == "bert" || family == "mpnet") && is_present(folder / "vocab.txt")) {
    return read_bert_folder(folder, config, family);
  }
  if (const fs::path path = folder / "sentencepiece.bpe.model";
      family == "xlmroberta" && is_present(path)) {
    return read_xlm_roberta_folder(path, config);
  }
  for (const TiktokenClass& kind : kTiktokenClasses) {
    if (kind.family == family && is_present(folder / kind.file)) {
      return read_tiktoken_folder(folder, config, kind);
    }
  }
  const auto is_set = [&](const char* key, bool usual = false) {
    about(config_path, [&] { usual = flag(config, key, usual); });
    return usual;
  };
  const std::optional<fs::path> rwkv = find_rwkv_vocabulary(folder, family);
  const bool is_sentencepiece = !rwkv && !is_present(folder / "vocab.json");
  if (rwkv) {
    spec = read_rwkv_vocabulary(*rwkv, config);
  } else if (!is_sentencepiece) {
    spec = read_vocab_and_merges(folder, family, is_set("add_prefix_space"));
  } else if (const fs::path path = folder / "tokenizer.model"; is_present(path)) {
    PrefixSpace space{.after_added_tokens = is_set("legacy", true)};
    if (!member(config, "add_prefix_space").is_null()) space.wanted = is_set("add_prefix_space");
    const std::string bytes = read_model_bytes(path);
    about(path, [&] { spec = read_sentencepiece_model(bytes, space); });
    if (family == "internlm2") respell_pieces(added_tokens_in(folder, config), spec);
    if (family == "chatglm") finish_chatglm_tokenizer(spec);
    if (model_type) about(config_path, [&] { apply_llama_class(config, *model_type, spec); });
  } else {
    fail("{} has no tokenizer.json. Copy that file from the model's repository.", folder.string());
  }
  add_settings(folder, config, family, spec);
  if (family == "roberta") {
    about(config_path, [&] { frame_with_named_tokens(Framing::roberta, spec); });
    return spec;
  }
  const auto& named = spec.named_tokens;
  if (is_set("add_bos_token", is_sentencepiece) && named.contains("bos_token"))
    spec.prefix = {named.at("bos_token")};
  // The settings may have listed its special tokens again, and it adds no BOS.
  if (family == "chatglm") finish_chatglm_tokenizer(spec);
  if (is_set("add_eos_token") && named.contains("eos_token")) spec.suffix = {named.at("eos_token")};
  return spec;
}

}  // namespace plait::text::hf
