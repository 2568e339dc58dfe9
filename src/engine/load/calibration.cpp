#include "engine/load/calibration.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "engine/load/text_files.h"
#include "formats/converted/writer.h"

namespace plait::engine {

bool needs_calibration(const ModelSpec& model) {
  namespace converted = formats::converted;
  if (model.embedding || model.quantization <= Quantization::q8) return false;
  if (converted::is_converted(model.config) &&
      converted::read_manifest(model.files).quantization == model.format_name) {
    return false;
  }
  return std::ranges::any_of(model.program.weights, calibration::is_calibrated);
}

calibration::Windows calibration_windows(const ModelSpec& model, const calibration::Effort& effort,
                                         const CalibrationText& text) {
  const text::Tokenizer tokenizer = served_tokenizer(model, {.lora = model.lora});
  const auto encode = [&](std::string_view part, bool add_special_tokens) {
    std::vector<TokenId> ids = tokenizer.encode(part, add_special_tokens);
    std::erase_if(ids, [&](TokenId id) { return id >= model.hparams.vocabulary; });
    return ids;
  };
  // Far more than enough is taken from a long text, in pieces from all over it.
  constexpr std::int64_t kPieceBytes = 4 * kKiB;
  const std::int64_t pieces = effort.tokens / 128;
  const std::int64_t size = std::ssize(text.text);
  std::string sample(size <= pieces * kPieceBytes ? text.text : "");
  for (std::int64_t at = 0; at < pieces && size > pieces * kPieceBytes; ++at) {
    sample += text.text.substr(size / pieces * at, kPieceBytes);
  }
  const std::vector<TokenId> tokens = encode(sample, false);
  const int length = calibration::window_length(model.hparams.max_context);
  if (std::ssize(tokens) < length) {
    fail(
        "{} has {} tokens, and calibration needs at least {}. Use a longer text: it reads up to "
        "{}.",
        text.name, tokens.size(), length, format_count(effort.tokens));
  }
  std::vector<TokenId> opening = encode("", true);
  if (!opening.empty()) opening.resize(encode("a", true)[0] == opening[0] ? 1 : 0);
  return calibration::cut_into_windows(tokens, opening, model.hparams.max_context, effort);
}

std::int64_t calibration_bytes(const ModelSpec& model, const calibration::Effort& effort,
                               int tokens, int threads) {
  constexpr std::int64_t kCodeAndWriterBytes = 24 * kMiB;
  std::int64_t largest = 0;
  for (const program::Weight& weight : model.program.weights)
    largest = std::max(largest, weight.bytes());
  return calibration::Calibrator::peak_bytes(model.program, tokens, model.hparams.max_context,
                                             effort, threads) +
         threads * model.reader_bytes + kCodeAndWriterBytes + std::min(largest, 18 * kMiB);
}

void check_calibration_fits(const ModelSpec& model, const calibration::Effort& effort, int tokens,
                            int threads, const Budget& budget) {
  const std::int64_t bytes = calibration_bytes(model, effort, tokens, threads);
  if (bytes <= budget.bytes) return;
  fail<DoesNotFit>(
      "The model does not fit: calibrating it for {} needs {} of main memory, and the budget ({}) "
      "is {}. Raise that, or run `plait convert` on a larger machine.",
      model.format_name, format_bytes(bytes), budget.source, format_bytes(budget.bytes));
}

void write_calibrated_weights(const std::filesystem::path& folder,
                              formats::converted::Manifest& manifest,
                              const program::Program& program, const program::WeightSource& source,
                              calibration::Windows windows, const calibration::Effort& effort,
                              ThreadPool& pool, std::int64_t spare_bytes,
                              std::span<const formats::converted::MoreWeights> more) {
  calibration::Calibrator calibrator(program, source, std::move(windows), effort, pool,
                                     backend::choose_instruction_set(cpu_kernels()));
  formats::converted::write_weights(
      folder, manifest, calibrator.weights(), calibrator, pool, spare_bytes,
      [&](const program::Weight& next) { calibrator.prepare(next); }, more);
}

}  // namespace plait::engine
