#include "support/families.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "support/files.h"

namespace plait::test {

std::vector<std::string> fixtures_in(std::string_view folder, std::string_view extension) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(fixture(folder))) {
    const std::string name = entry.path().filename().string();
    if (extension.empty() ? entry.is_directory() : name.ends_with(extension)) {
      names.push_back(name.substr(0, name.size() - extension.size()));
    }
  }
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> every_family() {
  std::vector<std::string> names = fixtures_in("models");
  std::erase(names, "variants");
  return names;
}

std::vector<std::string> each_kind_of_family() {
  if (std::getenv("PLAIT_TEST_EVERY_FAMILY") != nullptr) return every_family();
  return {
      "deepseek_v3",  // Latent attention, and routing by groups.
      "gemma3",       // Windows beside full attention.
      "gemma4",       // Heads of two sizes, shared keys and values, and per-layer embeddings.
      "gpt2",         // Learned positions.
      "gpt_oss",      // Sinks, and experts with biases.
      "llama",        // Dense.
      "llama4",       // Chunks.
      "mistral",      // Windows alone.
      "nemotron_h",   // Mamba-2, and layers of one branch.
      "qwen2_moe",    // A shared expert.
      "qwen3_5",      // The delta rule.
      "rwkv6",        // No attention.
  };
}

std::string named_by_fixture(const testing::TestParamInfo<std::string>& test) {
  std::string name = test.param;
  std::ranges::replace_if(
      name, [](unsigned char each) { return std::isalnum(each) == 0; }, '_');
  return name;
}

}  // namespace plait::test
