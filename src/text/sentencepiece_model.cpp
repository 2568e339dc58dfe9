// The file is a protocol buffer. The few fields that matter do not warrant that library.
#include "text/sentencepiece_model.h"

#include <bit>
#include <cstdint>
#include <type_traits>

#include "base/error.h"
#include "text/encoder_steps.h"
#include "text/gguf_vocabulary.h"

namespace plait::text {
namespace {

[[noreturn]] void refuse_damaged() {
  fail("it is cut short or is not a SentencePiece model; download it again, or add tokenizer.json");
}

// Holds the fields of one message. Numbers of every width are kept as their bits.
class Fields {
 public:
  explicit Fields(std::string_view bytes) : rest_(bytes) {
    enum WireType { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };
    while (!rest_.empty()) {
      const std::uint64_t tag = varint();
      Field& field = fields_.emplace_back(Field{tag >> 3});
      if (const std::uint64_t type = tag & 7; type == kVarint) {
        field.number = varint();
      } else if (type == kBytes) {
        field.bytes = take(varint());
      } else if (type == kFixed32 || type == kFixed64) {
        const std::string_view digits = take(type == kFixed32 ? 4 : 8);
        for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit) {
          field.number = field.number << 8 | static_cast<std::uint8_t>(*digit);
        }
      } else {
        refuse_damaged();
      }
    }
  }

  std::uint32_t number(std::uint64_t id, std::uint32_t fallback) const {
    for (const Field& field : fields_) {
      if (field.id == id) fallback = static_cast<std::uint32_t>(field.number);
    }
    return fallback;
  }

  std::vector<std::string_view> all(std::uint64_t id) const {
    std::vector<std::string_view> found;
    for (const Field& field : fields_) {
      if (field.id == id) found.push_back(field.bytes);
    }
    return found;
  }

  std::string_view bytes(std::uint64_t id) const {
    const std::vector<std::string_view> found = all(id);
    return found.empty() ? std::string_view() : found.back();
  }

 private:
  struct Field {
    std::uint64_t id;
    std::uint64_t number = 0;
    std::string_view bytes;
  };

  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) refuse_damaged();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::uint64_t varint() {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<std::uint8_t>(take(1)[0]);
      value |= std::uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
    refuse_damaged();
  }

  std::string_view rest_;
  std::vector<Field> fields_;
};

// The numbers of the fields, as sentencepiece_model.proto has them.
enum ModelField { kPieces = 1, kTrainer = 2, kNormalizer = 3 };
enum PieceField { kSpelling = 1, kScore = 2, kType = 3 };
enum TrainerField { kAlgorithm = 3, kSpaceAsSuffix = 24, kUnknownId = 40, kBosId, kEosId, kPadId };
enum NormalizerField { kRule = 1, kCharacterMap, kDummyPrefix, kTrimsSpaces, kEscapesSpaces };

// Returns whether it is a Unigram model, and not BPE.
bool check_supported(const Fields& trainer, const Fields& normalizer) {
  constexpr std::uint32_t kUnigram = 1;
  constexpr std::uint32_t kBpe = 2;
  const std::uint32_t type = trainer.number(kAlgorithm, kUnigram);
  if (type != kUnigram && type != kBpe) {
    fail("the model types Word and Char are not supported, only BPE and Unigram");
  }
  const auto refuse_if = [](bool is_set, std::string_view setting) {
    if (is_set) fail("{} is not supported in this file; add the model's tokenizer.json", setting);
  };
  if (type == kBpe) {
    refuse_if(!normalizer.bytes(kCharacterMap).empty(), "a normalization rule other than identity");
    refuse_if(normalizer.number(kTrimsSpaces, 1) != 0, "remove_extra_whitespaces");
  }
  refuse_if(normalizer.number(kEscapesSpaces, 1) == 0, "leaving spaces unescaped");
  refuse_if(trainer.number(kSpaceAsSuffix, 0) != 0, "treat_whitespace_as_suffix");
  return type == kUnigram;
}

// GGUF took its lists, and the numbers of its token types, from this format.
GgufVocabulary read_lists(const Fields& model) {
  // They come last, so a file without them has lost its end.
  if (model.all(kPieces).empty() || model.all(kNormalizer).empty()) refuse_damaged();
  const Fields trainer(model.bytes(kTrainer));
  const Fields normalizer(model.bytes(kNormalizer));
  GgufVocabulary lists{.model = check_supported(trainer, normalizer) ? "t5" : "llama",
                       .add_bos_token = false,
                       .add_space_prefix = false,
                       .character_map = std::string(normalizer.bytes(kCharacterMap))};
  for (const std::string_view entry : model.all(kPieces)) {
    const Fields piece(entry);
    lists.tokens.emplace_back(piece.bytes(kSpelling));
    lists.scores.push_back(std::bit_cast<float>(piece.number(kScore, 0)));
    lists.token_types.push_back(static_cast<float>(piece.number(kType, 1)));
  }
  const auto name = [&](const char* role, TrainerField field, TokenId usual) {
    const auto id = static_cast<TokenId>(trainer.number(field, usual));
    if (id >= 0) lists.named_ids[role] = id;
  };
  name("unk_token", kUnknownId, 0);
  name("bos_token", kBosId, 1);
  name("eos_token", kEosId, 2);
  name("pad_token", kPadId, -1);
  return lists;
}

// A Unigram model reads a whole text as one word.
void use_unigram_steps(const Fields& normalizer, TokenizerSpec& spec) {
  if (normalizer.number(kTrimsSpaces, 1) != 0) {
    spec.normalizer.emplace_back(step::Replace{Pattern::regex(R"(\A +| (?= |\z))")});
  }
  spec.normalizer.emplace_back(step::Replace{Pattern::literal(" "), std::string(kSpaceSymbol)});
  spec.pre_tokenizer.clear();
  spec.decoding.byte_tokens = spec.unigram->byte_fallback;
}

}  // namespace

// fairseq put four tokens of its own in place of the first three pieces, and <mask> at the end.
TokenizerSpec read_xlm_roberta_model(std::string_view bytes, bool adds_prefix) {
  constexpr int kReplaced = 3;
  constexpr float kControl = 3;
  GgufVocabulary lists = read_lists(Fields(bytes));
  if (lists.model != "t5" || lists.tokens.size() < kReplaced) fail("it is not a Unigram model");
  const auto renumber = [](auto& list, std::remove_reference_t<decltype(list)> own) {
    list.erase(list.begin(), list.begin() + kReplaced);
    list.insert(list.begin(), own.begin(), own.end() - 1);
    list.push_back(own.back());
  };
  renumber(lists.tokens, {"<s>", "<pad>", "</s>", "<unk>", "<mask>"});
  renumber(lists.scores, std::vector(5, 0.0F));
  renumber(lists.token_types, std::vector(5, kControl));
  lists.named_ids = {{"unk_token", 3}};
  lists.add_space_prefix = adds_prefix;
  return make_spec(lists);
}

TokenizerSpec read_sentencepiece_model(std::string_view bytes, const PrefixSpace& prefix_space) {
  const Fields model(bytes);
  TokenizerSpec spec = make_spec(read_lists(model));
  const Fields normalizer(model.bytes(kNormalizer));
  if (spec.unigram) use_unigram_steps(normalizer, spec);
  for (AddedToken& token : spec.added_tokens)
    token.normalized = !token.special;  // They are spelled with ▁.
  if (prefix_space.wanted.value_or(normalizer.number(kDummyPrefix, 1) != 0)) {
    spec.pre_tokenizer.emplace_back(step::Prepend{
        .text = spec.decoding.space_symbol, .only_at_start = !prefix_space.after_added_tokens});
    spec.decoding.leading_space = Decoding::LeadingSpace::one_dropped;
  }
  return spec;
}

}  // namespace plait::text
