// Which models are calibrated, on which tokens, and in how much memory.
#pragma once
#include <filesystem>
#include <string_view>

#include "calibration/calibrator.h"
#include "engine/device/device.h"
#include "engine/load/model_spec.h"
#include "formats/converted/writer.h"

namespace plait::engine {

// It is so for a model that generates text, and is about to be rounded to under 8 bits.
bool needs_calibration(const ModelSpec& model);

struct CalibrationText {
  std::string_view text = calibration::default_text();
  std::string_view name = "The calibration text";  // Errors use it.
};

// It needs only the tokenizer. Throws an Error if the text is too short.
calibration::Windows calibration_windows(const ModelSpec& model, const calibration::Effort& effort,
                                         const CalibrationText& text = {});

// The main memory that a process needs to calibrate on that many tokens.
std::int64_t calibration_bytes(const ModelSpec& model, const calibration::Effort& effort,
                               int tokens, int threads);
// Throws a DoesNotFit error if that would pass the budget.
void check_calibration_fits(const ModelSpec& model, const calibration::Effort& effort, int tokens,
                            int threads, const Budget& budget);

// Does what converted::write_weights() does.
void write_calibrated_weights(const std::filesystem::path& folder,
                              formats::converted::Manifest& manifest,
                              const program::Program& program, const program::WeightSource& source,
                              calibration::Windows windows, const calibration::Effort& effort,
                              ThreadPool& pool, std::int64_t spare_bytes = 0,
                              std::span<const formats::converted::MoreWeights> more = {});

}  // namespace plait::engine
