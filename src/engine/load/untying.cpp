#include "engine/load/untying.h"

#include "formats/converted/kept_copy.h"

namespace plait::engine {
namespace {

// Reading a hub model's folder in the cache as a plain folder can download nothing.
std::optional<formats::Checkpoint> find_local_checkpoint(const formats::ModelFiles& files) {
  if (files.is_folder()) return formats::find_checkpoint(files);
  const auto config = files.first_of({"config.json", "mlc-chat-config.json"});
  if (!config) return std::nullopt;
  return formats::find_checkpoint(formats::ModelFiles(config->parent_path().string()));
}

// The two tensors were compared when the copy was made, so a later start need not read them.
bool has_kept_copy(const ModelSpec& model) {
  const auto copy =
      formats::converted::KeptCopy::of(model.files, model.format_name, model.program.weights);
  try {
    return copy && copy->open();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

bool looks_untied(const ModelSpec& model) {
  // The configs of GGUF files and converted models say what their weights have.
  if (model.files.is_gguf() || formats::converted::is_converted(model.config) ||
      formats::vocabulary_tables(model.program).size() != 1) {
    return false;
  }
  try {
    const auto checkpoint = find_local_checkpoint(model.files);
    return checkpoint && formats::stores_tied_table_twice(*checkpoint, model.program) &&
           !has_kept_copy(model) && formats::has_own_lm_head(*checkpoint, model.program);
  } catch (const Error&) {
    return false;  // A plan needs no weights, and loading reports what is wrong with them.
  }
}

bool confirm_untied(const ModelSpec& tied, const ModelSpec& untied) {
  if (tied.files.is_folder() || has_kept_copy(untied)) return true;
  try {
    return formats::has_own_lm_head(formats::open_checkpoint(tied.files), tied.program);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace plait::engine
