// The adapters of --lora-modules, which requests choose between by name.
#pragma once
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/load/model_set.h"
#include "engine/load/text_processor.h"

namespace plait::engine {

// Gives the generator's program their updates. It downloads them if need be.
void attach_adapters(const EngineConfig& config, ModelSet& models);

// How many of the model's adapters have a tokenizer or a chat template of their own.
int count_own_text_files(const ModelSpec& model);

// Any thread may use it.
class NamedAdapters {
 public:
  // `base` is the model's own processor, and must outlive this.
  NamedAdapters(const EngineConfig& config, const ModelSpec& model, const TextProcessor& base);

  const std::vector<std::string>& names() const { return names_; }
  // Gives backend::Segment::adapter. An empty name means none, and an unknown one is a
  // RequestError.
  int number_of(std::string_view name) const;
  const TextProcessor& processor(int number) const;
  // Throws a RequestError for an adapter that changes the vision tower, which all of them share.
  void check_takes_images(std::string_view name) const;

 private:
  const TextProcessor& base_;
  std::vector<std::string> names_;
  std::vector<std::string> changers_of_tower_;
  std::deque<std::optional<TextProcessor>> processors_;  // Each adapter has an entry.
};

}  // namespace plait::engine
