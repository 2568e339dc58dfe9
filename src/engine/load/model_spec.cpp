#include "engine/load/model_spec.h"

#include <cctype>
#include <filesystem>

#include "base/error.h"
#include "base/log.h"
#include "engine/load/text_files.h"
#include "engine/load/untying.h"
#include "engine/load/weights.h"
#include "engine/options.h"
#include "formats/converted/reader.h"
#include "formats/gguf/model.h"
#include "formats/model_settings.h"
#include "formats/mxfp4.h"
#include "formats/packed/matrix.h"
#include "formats/packed/model.h"
#include "formats/text_files.h"
#include "formats/weights.h"
#include "models/embedding.h"
#include "program/compile.h"
#include "program/format_choice.h"

namespace plait::engine {
namespace {

template <class To, class From>
To same_quantization(From from) {
  static_assert(int(To::f32) == int(From::f32) && int(To::f16) == int(From::f16) &&
                int(To::q8) == int(From::q8) && int(To::q4) == int(From::q4) &&
                int(To::q2) == int(From::q2) && int(To::q3) == int(From::q3) &&
                int(To::q5) == int(From::q5) && int(To::q6) == int(From::q6));
  return static_cast<To>(from);
}

// Vectors are stored, and compared with those of other programs, so they are worth more bits.
Quantization usual_quantization(const program::Program& program) {
  constexpr std::int64_t kSmallEmbeddingModel = 150'000'000;
  if (program.outputs[0].name != models::kHiddenStates) {
    return same_quantization<Quantization>(formats::default_quantization(program));
  }
  return program.parameter_count() < kSmallEmbeddingModel ? Quantization::f32 : Quantization::q8;
}

// A quantized file keeps its formats unless others are asked for. Returns their name if it does.
std::string follow_gguf(const formats::ModelFiles& files, std::optional<Quantization> asked,
                        program::Program& program) {
  // This refuses what is not supported, before any weights are downloaded.
  const formats::Checkpoint stored = formats::gguf::make_checkpoint(files.gguf_headers());
  std::string types = formats::gguf::describe_quantization(files.gguf_headers());
  if (types.empty()) return "";
  if (!asked) {
    formats::keep_stored_formats(program, stored);
    return types;
  }
  if (asked >= Quantization::q8) warn_of_rounding_again(files, types, *asked);
  return "";
}

// Does what follow_gguf() does, for safetensors whose experts are in MXFP4.
std::string follow_mxfp4(const formats::ModelFiles& files, std::optional<Quantization> asked,
                         program::Program& program) {
  if (asked >= Quantization::q8) warn_of_rounding_again(files, "MXFP4", *asked);
  if (asked) return "";
  formats::keep_experts_as_mxfp4(program);
  return "MXFP4+q8";
}

// The first files of Qwen3-Reranker are those of a model that generates text, so only its name
// tells. The config that is returned says so, and a converted model keeps that.
formats::Config marked_if_reranker(const formats::ModelFiles& files,
                                   const formats::Config& config) {
  if (config.text("model_type", "") != "qwen3" || files.is_gguf() ||
      formats::converted::is_converted(config)) {
    return config;
  }
  std::string name = files.name() + config.text("_name_or_path", "");
  if (files.is_folder())
    name += std::filesystem::weakly_canonical(files.name()).filename().string();
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (name.find("qwen3-reranker") == name.npos || formats::has_embedding_settings(files, config)) {
    return config;
  }
  std::optional<TokenId> yes = 0;  // A config alone is enough for a plan.
  std::optional<TokenId> no = 1;
  if (formats::has_tokenizer_files(files)) {
    const text::Tokenizer tokenizer = load_tokenizer(files);
    yes = tokenizer.find("yes");
    no = tokenizer.find("no");
  }
  if (!yes || !no) fail("{} is a reranker, but has no tokens \"yes\" and \"no\".", files.name());
  return config.with_values(
      fmt::format(R"({{"{}": {{"true_token_id": {}, "false_token_id": {}}}}})",
                  formats::kEmbeddingSection, *yes, *no));
}

ModelSpec read_embedding_model(const formats::ModelFiles& files, const formats::Config& config,
                               std::optional<Quantization> quantization) {
  formats::EmbeddingSettings settings = formats::read_embedding_settings(files, config);
  models::Model recorded = models::record_embedding_model(config, settings);
  formats::refuse_unknown_settings(files, config);
  ModelSpec model = make_model_spec(files, config, std::move(recorded), quantization);
  if (!formats::converted::is_converted(config)) {
    model.open_tensors = [open = model.open_tensors, files, modules = settings.modules,
                          weights = model.program.weights] {
      return models::tensors_for_embedding(formats::with_head_modules(open(), files, modules),
                                           {.weights = weights});
    };
  }
  model.embedding = std::move(settings);
  return model;
}

// MLC, AWQ, GPTQ and NVFP4 weights keep their formats too. Floats keep the width that they have.
ModelSpec packed_spec(const formats::ModelFiles& files, const formats::Config& config,
                      models::Model recorded, std::optional<Quantization> asked,
                      const formats::packed::Scheme& scheme) {
  if (!asked) formats::packed::keep_formats(recorded.program, scheme);
  if (!asked && !scheme.keeps_quants()) asked = same_quantization<Quantization>(scheme.floats);
  if (scheme.keeps_quants() && asked >= Quantization::q8) {
    warn_of_rounding_again(files, scheme.name, *asked);
  }
  ModelSpec spec{files,
                 config,
                 std::move(recorded.hparams),
                 asked,
                 asked ? std::string(name_of(*asked)) : scheme.name,
                 program::compile(std::move(recorded.program)),
                 [files] { return formats::open_checkpoint(files); }};
  if (scheme.keeps_quants() || !scheme.blocks.empty())
    spec.reader_bytes = formats::packed::kReaderBytes;
  if (asked) return spec;
  spec.open_tensors = [files, scheme, program = spec.program] {
    return formats::packed::with_column_orders(formats::open_checkpoint(files), program, scheme);
  };
  return spec;
}

ModelSpec converted_spec(const formats::ModelFiles& files, const formats::Config& config,
                         models::Model recorded, std::optional<Quantization> quantization) {
  const std::string kept = follow_manifest(files, quantization, recorded.program);
  for (int each = 0; each <= static_cast<int>(Quantization::q6); ++each) {
    if (name_of(Quantization{each}) == kept) quantization = Quantization{each};
  }
  const auto open_tables = [files, weights = recorded.program.weights] {
    return formats::converted::open_tables(files, weights);
  };
  return {files,
          config,
          std::move(recorded.hparams),
          quantization,
          quantization ? std::string(name_of(*quantization)) : kept,
          program::compile(std::move(recorded.program)),
          open_tables};
}

}  // namespace

ModelSpec read_model_spec(std::string_view model, std::optional<Quantization> quantization) {
  const formats::ModelFiles files(model);
  const formats::Config config = marked_if_reranker(files, formats::read_model_config(files));
  if (models::is_embedding_model(files, config)) {
    return read_embedding_model(files, config, quantization);
  }
  models::check_not_a_head(files, config);
  return read_generating_model(files, config, quantization);
}

ModelSpec read_generating_model(const formats::ModelFiles& files, const formats::Config& config,
                                std::optional<Quantization> quantization) {
  models::Model recorded = models::record(config);
  formats::refuse_unknown_settings(files, config);
  formats::refuse_stray_window(config, recorded.hparams.max_context);
  if (recorded.hparams.lacks_indexer) {
    log::warning(
        "The context of {} is limited to {} tokens. Past that it uses sparse attention, which "
        "plait does not have.",
        files.name(), recorded.hparams.max_context);
  }
  ModelSpec model = make_model_spec(files, config, std::move(recorded), quantization);
  if (!looks_untied(model)) return model;
  const formats::Config changed = config.with_values(R"({"tie_word_embeddings": false})");
  ModelSpec untied = make_model_spec(files, changed, models::record(changed), quantization);
  if (!confirm_untied(model, untied)) return model;
  log::info("{} has an lm_head of its own, so tie_word_embeddings is not followed.", files.name());
  return untied;
}

ModelSpec make_model_spec(const formats::ModelFiles& files, const formats::Config& config,
                          models::Model recorded, std::optional<Quantization> quantization) {
  program::Program& program = recorded.program;
  const Quantization chosen = quantization.value_or(usual_quantization(program));
  program::choose_formats(program, same_quantization<program::Quantization>(chosen));
  if (formats::converted::is_converted(config)) {
    return converted_spec(files, config, std::move(recorded), quantization);
  }
  if (const auto scheme = formats::packed::find_scheme(config)) {
    return packed_spec(files, config, std::move(recorded), quantization, *scheme);
  }
  std::string kept;
  if (files.is_gguf()) kept = follow_gguf(files, quantization, program);
  if (formats::has_mxfp4_experts(config)) kept = follow_mxfp4(files, quantization, program);
  return {files,
          config,
          std::move(recorded.hparams),
          kept.empty() ? std::optional(chosen) : std::nullopt,
          kept.empty() ? std::string(name_of(chosen)) : kept,
          program::compile(std::move(program)),
          [files] { return formats::open_checkpoint(files); }};
}

void warn_of_rounding_again(const formats::ModelFiles& files, std::string_view stored,
                            Quantization asked) {
  log::warning(
      "{} is already quantized ({}), and --quantization {} rounds it again. Leave that option "
      "out to run it as it is.",
      files.name(), stored, name_of(asked));
}

}  // namespace plait::engine
