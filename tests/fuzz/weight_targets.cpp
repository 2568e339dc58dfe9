// The files that hold weights, and the configs that describe them.
#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/units.h"
#include "bundle.h"
#include "engine/load/served_model.h"
#include "engine/load/text_files.h"
#include "engine/load/vision.h"
#include "formats/checkpoint.h"
#include "formats/converted/manifest.h"
#include "formats/embedding_settings.h"
#include "formats/generation_config.h"
#include "formats/gguf/model.h"
#include "formats/lora/adapter.h"
#include "formats/mlc/conversation.h"
#include "formats/mlc/model.h"
#include "formats/model_settings.h"
#include "formats/saved_logits.h"
#include "formats/torch_file.h"
#include "support/temp_dir.h"
#include "targets.h"

namespace plait::fuzz {
namespace {

constexpr std::int64_t kWeightBytes = 512 * kKiB;  // seeds.py gives MLC's one shard this size.

std::string little_endian(std::uint64_t number, int bytes) {
  return {reinterpret_cast<const char*>(&number), static_cast<size_t>(bytes)};
}

// The engine reads only vectors and matrices, and only in a shape that the config implies.
void read_tensor(const formats::StoredTensor& tensor, bool may_have_gaps) {
  tensor.check_readable();
  const std::vector<std::int64_t>& shape = tensor.shape();
  if (shape.empty() || shape.size() > 2 || std::ranges::min(shape) < 1) return;
  if (std::ranges::max(shape) > 4096) return;
  const std::int64_t rows = shape.size() == 2 ? shape[0] : 1;
  const auto columns = static_cast<int>(shape.back());

  std::vector<float> row(columns);
  tensor.read((rows - 1) * columns, row);
  if (const auto format = tensor.own_format(); format && !format->is_float() && rows > 1) {
    // A packed group is padded to whole blocks, which at most doubles it.
    std::vector<std::byte> panel(
        format->panel_bytes(may_have_gaps ? 2 * columns + format->super_block : columns));
    tensor.read_panel(rows - 2, 2, panel);
  }
}

void read_tensors(const formats::Checkpoint& checkpoint) {
  int left = 48;
  for (const auto& named : checkpoint.tensors) {
    if (--left < 0) break;
    may_refuse([&] { read_tensor(*named.second, !checkpoint.is_gguf); });
  }
}

void read_model(const formats::ModelFiles& files) {
  may_refuse([&] {
    const formats::Config config = formats::read_model_config(files);
    formats::read_generation_config(files, config);
    config.to_json();
    formats::read_embedding_settings(files, config);
    formats::refuse_unknown_settings(files, config);
  });
  may_refuse([&] { read_tensors(formats::open_checkpoint(files)); });
}

// A file that starts with a brace is a header on one line, then data. It gets its length here,
// which a mutation would not keep right.
std::string with_header_length(std::string_view file) {
  const size_t header_bytes = std::min(file.find('\n'), file.size() - 1) + 1;
  return (file.starts_with('{') ? little_endian(header_bytes, 8) : "") + std::string(file);
}

// What torch.save() would put around the pickle, with storages named "0" to "3".
std::string archive_of(std::string_view pickle) {
  const std::string storage(256, '\0');
  const std::pair<std::string, std::string_view> members[] = {{"a/data.pkl", pickle},
                                                              {"a/data/0", storage},
                                                              {"a/data/1", storage},
                                                              {"a/data/2", storage},
                                                              {"a/data/3", storage}};
  const auto zeros = [](size_t count) { return std::string(count, '\0'); };
  std::string archive;
  std::string directory;
  for (const auto& [name, content] : members) {
    const std::string size = little_endian(content.size(), 4);
    directory +=
        fmt::format("PK\1\2{0}{1}{1}{2}{3}{4}{5}", zeros(16), size, little_endian(name.size(), 2),
                    zeros(12), little_endian(archive.size(), 4), name);
    archive += fmt::format("PK\3\4{}{}", zeros(26), content);
  }
  return fmt::format("{}{}PK\5\6{}{}{}", archive, directory, zeros(8),
                     little_endian(directory.size(), 4), little_endian(archive.size(), 4));
}

}  // namespace

void safetensors(std::string_view bundle) {
  const test::TempDir folder;
  for (const auto& [name, content] : unbundle(bundle)) {
    if (name.ends_with(".safetensors")) {
      folder.write(name, with_header_length(content), kWeightBytes);
    } else if (name == "pooling.json") {  // A bundle has no folders.
      folder.write("1_Pooling/config.json", content);
    } else {
      folder.write(name, content);
    }
  }
  const formats::ModelFiles files(folder.path().string());
  read_model(files);
  may_refuse([&] { const formats::lora::Adapter adapter(files); });
  may_refuse([&] { formats::converted::read_manifest(files); });
}

void logits(std::string_view header) {
  const test::TempDir folder;
  may_refuse([&] {
    const formats::SavedLogits saved(folder.write("base.logits", header, kWeightBytes));
    const auto windows = static_cast<int>(saved.tokens().size()) / saved.window_tokens();
    saved.logprobs(windows - 1, saved.window_tokens() / 2 - 2);
  });
}

void gguf(std::string_view header) {
  const test::TempDir folder;
  const std::string path = folder.write("model.gguf", header, kWeightBytes);
  may_refuse([&] {
    const formats::ModelFiles files(path);
    read_model(files);
    formats::gguf::describe_quantization(files.gguf_headers());
    use_tokenizer(engine::load_tokenizer(files), "<s> It's 12 naïve 猫\n");
  });
}

void tower(std::string_view bundle) {
  const test::TempDir folder;
  for (const auto& [name, content] : unbundle(bundle)) {
    folder.write(name, content, name.ends_with(".gguf") ? kWeightBytes : 0);
  }
  const std::filesystem::path file = folder.path() / "tiny-BF16.gguf";
  may_refuse([&] {
    const engine::ModelSpec model =
        engine::read_served_model({.model = (exists(file) ? file : folder.path()).string()});
    if (model.vision) models::read_tables(model.vision->tower, *engine::read_tower_weights(model));
  });
}

void mlc(std::string_view bundle) {
  const test::TempDir folder;
  for (const auto& [name, content] : unbundle(bundle)) folder.write(name, content);
  folder.write("params_shard_0.bin", "", kWeightBytes);
  read_model(formats::ModelFiles(folder.path().string()));

  const std::filesystem::path config = folder.path() / formats::mlc::kChatConfig;
  may_refuse([&] {
    formats::mlc::read_stops(config);
    formats::mlc::generation_settings(config);
    formats::mlc::make_chat_template(config, [](TokenId id) { return std::to_string(id); });
  });
}

void pickle(std::string_view pickle_or_archive) {
  const test::TempDir folder;
  const bool is_archive = pickle_or_archive.starts_with("PK");
  const std::filesystem::path path = folder.write(
      "model.bin", is_archive ? std::string(pickle_or_archive) : archive_of(pickle_or_archive));
  may_refuse([&] { read_tensors(formats::open_torch_file(path)); });
}

}  // namespace plait::fuzz
